"""Run in a trainer's own Python: `run_lines.py EXPORT`. It runs the export's `lines.py`, and saves what that printed."""

import contextlib
import io
import pickle
import runpy
import sys
from pathlib import Path


def main(folder):
    sys.path.insert(0, str(folder))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(folder / "lines.py"))
    (folder / "run.pickle").write_bytes(pickle.dumps(printed.getvalue()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
