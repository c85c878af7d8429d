"""`simtrue import`: other formats to Parquet logs. Chunks wait on disk, so memory does not grow with a source."""

from __future__ import annotations

import csv
import filecmp
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simtrue import progress
from simtrue.errors import InputError
from simtrue.logs import tidy
from simtrue.logs.formats import BY_SUFFIX, reader_for
from simtrue.logs.formats.chunks import Source

MAX_BYTES = 50_000_000_000
_GROUP_CELLS = 4_000_000
"""Cells in one of the written file's row groups."""
_UNREADABLE = (
    ValueError,
    OSError,
    EOFError,
    RecursionError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
)


@dataclass(frozen=True)
class Options:
    rate: float | None = None
    """Samples per second, for sources without a clock."""
    time: str | None = None
    decimal: str | None = None
    separate: bool = False
    """Do not put sources without a clock side by side."""
    force: bool = False


@dataclass
class Imported:
    """One log, waiting in parts."""

    name: str
    sources: list[Source]
    parts: list[Path] = field(default_factory=list)
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    rows: int = 0

    def add(self, table: pa.Table, scratch: Path) -> None:
        try:
            self.schema = pa.unify_schemas([self.schema, table.schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise self.sources[0].refuse(f"a column changes its type ({error}). Keep one type per column.") from None
        self.sources[0].check_width(len(self.schema))
        self.parts.append(Path(tempfile.mkdtemp(dir=scratch)) / "part.parquet")
        pq.write_table(table, self.parts[-1], compression="lz4", use_dictionary=False, write_statistics=False)
        self.rows += len(table)

    def tables(self, rows: int) -> Iterator[pa.Table]:
        """With every column, in pieces of exactly `rows` but for the last."""
        held = self.schema.empty_table()
        for path in self.parts:
            with pq.ParquetFile(path) as file:
                part = file.read()
            for first in range(0, len(part), rows):
                piece = part.slice(first, rows)
                own = [
                    piece[f.name].cast(f.type, safe=False)
                    if f.name in piece.column_names
                    else pa.nulls(len(piece), f.type)
                    for f in self.schema
                ]
                held = pa.concat_tables([held, pa.Table.from_arrays(own, schema=self.schema)])
                if len(held) >= rows:
                    yield held.slice(0, rows)
                    held = held.slice(rows)
        if len(held):
            yield held


def import_logs(paths: Sequence[Path], folder: Path, options: Options) -> list[Imported]:
    """Nothing is written unless every source can be read."""
    named = [found for path in paths for found in _expand(path, folder)]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".importing-") as temporary:
        scratch = Path(temporary)
        logs = [log for name, path in named for log in _read(name, path, scratch, options)]
        logs = [log for log in logs if "time" in log.schema.names] + _timed(logs, scratch, options)
        drafts: dict[Path, Path] = {}
        for log in logs:
            target = folder / f"{log.name}.parquet"
            if target in drafts or any(target.resolve() == path.resolve() for _, path in named):
                raise log.sources[0].refuse(f"it would become {target}, which another log or a source has. Rename it.")
            drafts[target] = _write(log, scratch / f"{len(drafts)}.parquet")
            if target.exists() and not options.force and not filecmp.cmp(target, drafts[target], shallow=False):
                raise InputError(
                    f"{target} exists, with other content. Choose another folder, or replace it with --force."
                )
        for target, draft in drafts.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)
    return logs


def _expand(path: Path, folder: Path, prefix: str = "") -> list[tuple[str, Path]]:
    """Each recording under a path, with the name of its log."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Correct the path.")
    if reader_for(path):
        if path.is_file() and path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES / 1e9:g} GB. Split it.")
        return [(prefix + (path.resolve().name if path.is_dir() else path.stem), path)]
    children = sorted(path.iterdir()) if path.is_dir() else []
    children = [
        c for c in children if not c.name.startswith(".") and not c.is_symlink() and c.resolve() != folder.resolve()
    ]
    found = [
        entry
        for child in children
        if reader_for(child) or (child.is_dir() and any(reader_for(p) for p in child.rglob("*")))
        for entry in _expand(child, folder, prefix if reader_for(child) else f"{prefix}{child.name}/")
    ]
    if not found:
        raise InputError(
            f"{path} is no log that simtrue knows. It reads {', '.join(BY_SUFFIX)}, ROS 2 bags and LeRobot data sets."
        )
    return found


def _read(name: str, path: Path, scratch: Path, options: Options) -> list[Imported]:
    source, reader = Source(path, Path(tempfile.mkdtemp(dir=scratch)), options.rate, options.decimal), reader_for(path)
    assert reader
    logs: dict[str, Imported] = {}
    clocks: dict[str, str | None] = {}
    try:
        for episode, table in reader(source):
            if episode not in logs:
                safe = re.sub(r"[^\w-]+", "_", episode)  # it comes from inside the file, and becomes a path
                logs[episode] = Imported(f"{name}/{safe}" if safe else name, [source])
                clocks[episode] = tidy.find_clock(source, table, options.time)
            for part in tidy.tidy(source, table, clocks[episode]):
                logs[episode].add(part, scratch)
            progress.say(f"{logs[episode].name}: {logs[episode].rows:,} rows")
    except _UNREADABLE as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise source.refuse(f"it cannot be read ({' '.join(str(error).split())[:200]}). Copy it again.") from None
    if not any(log.rows for log in logs.values()):
        raise source.refuse("it holds no samples. Record it again, or leave it out.")
    return list(logs.values())


def _timed(logs: list[Imported], scratch: Path, options: Options) -> list[Imported]:
    """The logs without a clock, with one from the rate. Files of one length belong side by side."""
    bare = [log for log in logs if "time" not in log.schema.names]
    if bare and not options.rate:
        raise (
            bare[0]
            .sources[0]
            .refuse("it has no time column. Name one with --time, or give the sample rate with --rate HZ.")
        )
    one_each = len({id(log.sources[0]) for log in bare}) == len(bare)
    together = len(bare) > 1 and one_each and len({log.rows for log in bare}) == 1 and not options.separate
    found = []
    for group in [bare] if together else [[log] for log in bare]:
        names = [name for log in group for name in log.schema.names]
        clash, joined = len(set(names)) < len(names), Imported(_shared_name(group), [log.sources[0] for log in group])
        for pieces in zip(*(log.tables(_GROUP_CELLS // 8 // len(names) + 1) for log in group), strict=True):
            columns = {"time": (joined.rows + np.arange(len(pieces[0]))) / (options.rate or 1.0)}
            for log, piece in zip(group, pieces, strict=True):
                label = log.name.removeprefix(joined.name).strip("_-. /") or log.name
                columns |= {f"{label}.{n}" if clash else n: piece[n] for n in piece.column_names}
            joined.add(pa.table(columns), scratch)
        if together:
            joined.sources[0].note(
                "The files have no clock and one length, so they were put side by side; --separate keeps them apart."
            )
        elif len(bare) > 1 and not options.separate:
            joined.sources[0].note("The files differ in length, so each became a log of its own.")
        found.append(joined)
    return found


def _shared_name(group: list[Imported]) -> str:
    if len(group) == 1:
        return group[0].name
    parts = [re.split(r"(?=[_. /-])", log.name) for log in group]
    alike = [column[0] if len(set(column)) == 1 else None for column in zip(*parts, strict=False)] + [None]
    return "".join(filter(None, alike[: alike.index(None)])) or "log"


def _write(log: Imported, path: Path) -> Path:
    log.schema = pa.schema([f.with_type(pa.float64()) if pa.types.is_null(f.type) else f for f in log.schema])
    with pq.ParquetWriter(path, log.schema, use_dictionary=False) as writer:
        for table in log.tables(_GROUP_CELLS // len(log.schema) + 1):
            writer.write_table(table)
    return path
