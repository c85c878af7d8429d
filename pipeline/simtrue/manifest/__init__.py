"""Reading a manifest and drawing parameter sets from it. This needs only NumPy."""

from simtrue.manifest.reader import Manifest, load
from simtrue.manifest.upgrade import FORMAT

__all__ = ["FORMAT", "Manifest", "load"]
