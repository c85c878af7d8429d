"""LeRobot data sets, v2 and v3, and plain Parquet files with list columns."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from simtrue.logs.formats.chunks import Chunks, Source
from simtrue.logs.read import element


def read(source: Source) -> Chunks:
    """v2 has a file per episode, and v3 many episodes in a file; both say which episode a row belongs to."""
    info = json.loads((source.path / "meta" / "info.json").read_bytes())
    features, fps = info.get("features", {}), info.get("fps")
    if not source.rate:
        source.note(
            f"LeRobot's stamps are only frame ÷ fps ({fps}), not a clock. If the loop ran slower, every value "
            "identified from them is wrong. Measure the true rate and give it with --rate."
        )
    labels = {key: _labels(feature.get("names")) for key, feature in features.items()}
    pictures = {key for key, feature in features.items() if feature.get("dtype") in ("image", "video")}
    for path in sorted((source.path / "data").rglob("*.parquet")):
        for table in _flattened(source, path, labels, pictures):
            if not {"episode_index", "frame_index", "timestamp"} <= set(table.column_names):
                raise source.refuse(f"{path.name} lacks episode_index, frame_index or timestamp. Export it again.")
            if rate := source.rate or fps:  # the stored stamps are single precision
                table = table.append_column("time", pa.array(table["frame_index"].to_numpy() / rate))
            for episode in pc.unique(table["episode_index"]).to_pylist():
                yield f"episode_{episode:06}", table.filter(pc.equal(table["episode_index"], episode))


def read_parquet(source: Source) -> Chunks:
    return (("", table) for table in _flattened(source, source.path, {}, set()))


def _labels(names: Any) -> list[str]:
    """They come as a list, as {"motors": [...]}, or as {name: index}."""
    if isinstance(names, dict):
        first = next(iter(names.values()), None)
        names = first if isinstance(first, list) else list(names)
    return [str(name) for name in np.ravel(names)] if names else []


def _flattened(source: Source, path: Path, labels: Mapping[str, list[str]], skipped: set[str]) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        wanted = [name for name in file.schema_arrow.names if name not in skipped]
        source.check_width(len(wanted))
        for batch in file.iter_batches(batch_size=8192, columns=wanted):
            table, columns = pa.Table.from_batches([batch]).flatten(), {}
            for name, column in zip(table.column_names, table.columns, strict=True):
                if not hasattr(column.type, "value_field"):
                    columns[name] = column
                    continue
                width = pc.max(pc.list_value_length(column)).as_py() or 0
                source.check_width(len(columns) + width)
                parts = labels[name] if len(labels.get(name, ())) == width else range(width)
                columns |= {f"{name}.{part}": element(column, k) for k, part in enumerate(parts)}
            yield pa.table(columns)
