"""Readers of other log formats. Each yields the same thing: named chunks of a table. To add one, list it here."""

from __future__ import annotations

from pathlib import Path

from simtrue.logs.formats import arrays, delimited, lerobot, records, ros
from simtrue.logs.formats.chunks import Reader

BY_SUFFIX: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".log"), delimited.read),
    **dict.fromkeys((".bag", ".mcap", ".db3"), ros.read),
    **dict.fromkeys((".jsonl", ".ndjson"), records.read_lines),
    **dict.fromkeys((".h5", ".hdf5"), arrays.read_hdf5),
    ".json": records.read_json,
    ".mat": arrays.read_mat,
    ".npz": arrays.read_npz,
    ".parquet": lerobot.read_parquet,
}


def reader_for(path: Path) -> Reader | None:
    """None for a file of an unknown kind, and for a folder that is no single recording."""
    if not path.is_dir():
        return BY_SUFFIX.get(path.suffix.lower())
    if (path / "meta" / "info.json").is_file():
        return lerobot.read
    return ros.read if (path / "metadata.yaml").is_file() else None
