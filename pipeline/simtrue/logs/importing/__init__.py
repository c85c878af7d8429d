"""`simtrue import`: other formats to Parquet logs. Chunks wait on disk, so memory does not grow with a source."""

from simtrue.logs.importing.convert import import_logs
from simtrue.logs.importing.imported import Imported
from simtrue.logs.importing.options import Options

__all__ = ["Imported", "Options", "import_logs"]
