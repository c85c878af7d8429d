"""Readers of other log formats. Each yields the same thing: named chunks of a table. To add one, list it here."""

from __future__ import annotations

from pathlib import Path

from simtrue.logs.formats import array_files, delimited, lerobot, parquet, records, ros
from simtrue.logs.formats.chunks import Reader

BY_SUFFIX: dict[str, Reader] = {
    ".csv": delimited.read,
    ".tsv": delimited.read,
    ".txt": delimited.read,
    ".dat": delimited.read,
    ".log": delimited.read,
    ".bag": ros.read,
    ".mcap": ros.read,
    ".db3": ros.read,
    ".jsonl": records.read_lines,
    ".ndjson": records.read_lines,
    ".h5": array_files.read_hdf5,
    ".hdf5": array_files.read_hdf5,
    ".json": records.read_json,
    ".mat": array_files.read_mat,
    ".npz": array_files.read_npz,
    ".parquet": parquet.read,
    ".pq": parquet.read,
}


def reader_for(path: Path) -> Reader | None:
    """None for a file of an unknown kind, and for a folder that is no single recording."""
    if not path.is_dir():
        return BY_SUFFIX.get(path.suffix.lower())
    if (path / "meta" / "info.json").is_file():
        return lerobot.read
    if (path / "metadata.yaml").is_file():
        return ros.read
    return None
