"""Reading a manifest and drawing parameter sets from it. This needs only NumPy."""

from simtrue.manifest.reader import Manifest, load

__all__ = ["Manifest", "load"]
