"""LeRobot data sets, v2 and v3."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simtrue.logs.formats.chunks import Chunks, Source
from simtrue.logs.formats.parquet import flat_tables
from simtrue.logs.lerobot_arms import ROBOT_TYPE

_REQUIRED_COLUMNS = {"episode_index", "frame_index", "timestamp"}


def read(source: Source) -> Chunks:
    """v2 has a file per episode, and v3 many episodes in a file; both say which episode a row belongs to."""
    info = json.loads((source.path / "meta" / "info.json").read_bytes())
    features = info.get("features", {})
    fps = info.get("fps")
    if not source.rate:
        source.note(
            f"LeRobot's stamps are only frame ÷ fps ({fps}), not a clock. If the loop ran slower, every value "
            "identified from them is wrong. Measure the true rate and give it with --rate."
        )
    if any(name.endswith(".pos") for name in _entry_names(features.get("action", {}).get("names"))):
        source.note(
            "The values are kept as LeRobot gave them: mostly degrees or normalized, and the gripper from 0 to 100. "
            "`simtrue init` works out their map to radians."
        )
    rate = source.rate or fps
    entry_names = {column: _entry_names(feature.get("names")) for column, feature in features.items()}
    pictures = {column for column, feature in features.items() if feature.get("dtype") in ("image", "video")}

    source = replace(source, only=(*source.only, *_REQUIRED_COLUMNS)) if source.only else source
    for path in sorted((source.path / "data").rglob("*.parquet")):
        for table in flat_tables(source, path, entry_names, skipped=pictures):
            if not _REQUIRED_COLUMNS.issubset(table.column_names):
                raise source.refuse(f"{path.name} lacks episode_index, frame_index or timestamp. Export it again.")
            if rate:  # the stored stamps are single precision
                table = table.append_column("time", pa.array(table["frame_index"].to_numpy() / rate))
            if robot_type := info.get(ROBOT_TYPE):
                table = table.append_column(ROBOT_TYPE, pa.repeat(str(robot_type), len(table)))
            yield from _by_episode(table)


def _by_episode(table: pa.Table) -> Chunks:
    episode_of_row = table["episode_index"]
    for episode in pc.unique(episode_of_row).to_pylist():
        yield f"episode_{episode:06}", table.filter(pc.equal(episode_of_row, episode))


def _entry_names(names: Any) -> list[str]:
    """They come as a list, as {"motors": [...]}, or as {name: index}."""
    if isinstance(names, dict):
        first_value = next(iter(names.values()), None)
        names = first_value if isinstance(first_value, list) else list(names)
    return [str(name) for name in np.ravel(names)] if names else []
