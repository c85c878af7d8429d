"""A small table with a known content, and importing into a test's folder."""

import numpy as np
import pandas as pd

from simtrue.logs.importing import Options, import_logs

CLEAN = "time,q,u\n0.0,1.5,-2\n0.5,1234.25,\n1.0,-0.125,4\n"
EXPECTED = pd.DataFrame({"time": [0, 0.5, 1], "q": [1.5, 1234.25, -0.125], "u": [-2, np.nan, 4]})


def imported(folder, *paths, **options):
    """Each written log by its name, and all of the notes as one text."""
    logs = import_logs(paths, folder / "out", Options(**options))
    frames = {log.name: pd.read_parquet(folder / "out" / f"{log.name}.parquet") for log in logs}
    sources = [source for log in logs for source in log.sources]
    return frames, " ".join(note for source in sources for note in source.notes)


def from_text(folder, text, name="run.csv", **options):
    """The log and the notes from one file with this content."""
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    frames, notes = imported(folder, folder / name, **options)
    return frames["run"], notes
