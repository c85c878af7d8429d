"""How many random CSV files read right, beside how often two libraries find just their separator.

python benchmarks/csv_layouts.py [--files 2000]
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import csv
import re
import sys
import tempfile
from pathlib import Path

import clevercsv
import pyarrow as pa

from simtrue import InputError
from simtrue.logs.formats import delimited
from simtrue.logs.formats.chunks import Source

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from saved_tables import saved_table

SEPARATORS = "\t;|, "
FIRST_SEED = 100_000
"""The tests use the lowest seeds."""


def outcome(saved, folder):
    (folder / "log.csv").write_bytes(saved.content)
    try:
        tables = [table for _, table in delimited.read(Source(folder / "log.csv", folder))]
    except (InputError, ValueError):  # an import reports either
        return "refused"
    columns = pa.concat_tables(tables).to_pydict()
    read = {name: [x if x == x else None for x in columns.get(name, [])] for name in saved.columns}
    return "right" if read == saved.columns else "misread"


def separator_by(sniffer, saved):
    """It is given its best chance: lines that are surely samples, with each run of spaces as one."""
    lines = saved.content.decode(saved.encoding).splitlines()
    samples = [re.sub(" +", " ", line).strip(" ") for line in lines if re.match(r'"?\d.*\D', line)]
    with contextlib.suppress(csv.Error):
        return getattr(sniffer.sniff("\n".join(samples[:20]), SEPARATORS), "delimiter", None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000)
    files = [saved_table(FIRST_SEED + k) for k in range(parser.parse_args().files)]
    with tempfile.TemporaryDirectory() as folder:
        print("simtrue:", dict(collections.Counter(outcome(saved, Path(folder)) for saved in files)))
    standard = csv.Sniffer()
    standard.preferred = list(SEPARATORS)
    for name, sniffer in {"csv.Sniffer": standard, "CleverCSV": clevercsv.Detector()}.items():
        wrong = sum(separator_by(sniffer, saved) != saved.separator for saved in files)
        print(f"{name}: a wrong separator, or none, for {wrong} of {len(files)}")


if __name__ == "__main__":
    main()
