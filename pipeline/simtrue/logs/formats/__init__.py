"""Readers of other log formats. Each yields the same thing: named chunks of a table. To add one, list it here."""

from __future__ import annotations

from pathlib import Path

from simtrue.logs.formats import array_files, delimited, lerobot, parquet, records
from simtrue.logs.formats.bags.containers import kind_of
from simtrue.logs.formats.chunks import Chunks, Reader, Source
from simtrue.logs.formats.ulog import reader as ulog


def _read_bag(source: Source) -> Chunks:
    source.library("rosbags")
    from simtrue.logs.formats.bags.reader import read  # it needs that library

    return read(source)


BY_SUFFIX: dict[str, Reader] = {
    ".csv": delimited.read,
    ".tsv": delimited.read,
    ".txt": delimited.read,
    ".dat": delimited.read,
    ".log": delimited.read,
    ".bag": _read_bag,
    ".mcap": _read_bag,
    ".db3": _read_bag,
    ".ulg": ulog.read,
    ".jsonl": records.read_lines,
    ".ndjson": records.read_lines,
    ".h5": array_files.read_hdf5,
    ".hdf5": array_files.read_hdf5,
    ".json": records.read_json,
    ".mat": array_files.read_mat,
    ".npy": array_files.read_npy,
    ".npz": array_files.read_npz,
    ".parquet": parquet.read,
    ".pq": parquet.read,
}
_LINE_BY_LINE = (delimited.read, records.read_lines)
BY_SUFFIX |= {f"{suffix}.gz": reader for suffix, reader in BY_SUFFIX.items() if reader in _LINE_BY_LINE}


def suffix_of(path: Path) -> str:
    """That of a compressed file has two parts."""
    return "".join(path.suffixes[-2:]) if path.suffix.lower() == ".gz" else path.suffix


def reader_for(path: Path) -> Reader | None:
    """None for a file of an unknown kind, and for a folder that is no single recording."""
    if not path.is_dir():
        is_bag = path.is_file() and kind_of(path) in (".bag", ".mcap")  # other programs write SQLite too
        return _read_bag if is_bag else BY_SUFFIX.get(suffix_of(path).lower())
    if (path / "meta" / "info.json").is_file():
        return lerobot.read
    if array_files.is_npy_folder(path):
        return array_files.read_npy_folder
    metadata = path / "metadata.yaml"  # labs write files of that name too
    return _read_bag if metadata.is_file() and b"rosbag2_bagfile_information" in metadata.read_bytes() else None
