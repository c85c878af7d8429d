"""ROS 1 bags, ROS 2 bags and MCAP files, with no ROS installed. Each message becomes a row, at its own stamp."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from simtrue.logs.formats.chunks import Chunks, Source, tables_of

_BULKY = re.compile(
    r"sensor_msgs/.*(Image|PointCloud2?|LaserScan|CameraInfo)$|(tf2|rcl_interfaces|rosgraph)\w*/|OccupancyGrid"
)
_COMMANDS = re.compile(r"command|cmd|desired|target|goal|ref|setpoint")
_MEASURED = {"position": "qpos", "velocity": "qvel", "effort": "effort"}
_LONGEST_ARRAY = 256


def read(source: Source) -> Chunks:
    highlevel, typesys = source.library("rosbags.highlevel"), source.library("rosbags.typesys")
    try:
        bag = highlevel.AnyReader([source.path], default_typestore=typesys.get_typestore(typesys.Stores.LATEST))
        if not bag.is2:
            from simtrue.logs.formats.ros1 import SlicedReader

            bag.readers = [SlicedReader(source.path)]
        with bag:
            for table in tables_of(source, _rows(source, bag)):
                yield "", table.set_column(0, "time", table["time"].cast(pa.timestamp("ns")))
    except (highlevel.AnyReaderError, *highlevel.anyreader.ReaderErrors) as error:
        raise source.refuse(f"it is no whole bag ({error}). Copy it again, or reindex it with ROS.") from None


def _rows(source: Source, bag: Any) -> Iterator[dict[str, Any]]:
    wanted = [c for c in bag.connections if not _BULKY.search(c.msgtype) and c.msgtype in bag.typestore.fielddefs]
    if skipped := sorted({c.topic for c in bag.connections} - {c.topic for c in wanted}):
        source.note(f"Left out, as they are no signals or the bag does not define their type: {', '.join(skipped)}.")
    states = {c.topic for c in wanted if c.msgtype.endswith("/JointState") and not _COMMANDS.search(c.topic)}
    measured = min(states, key=lambda topic: (not topic.endswith("/joint_states"), len(topic), topic), default=None)
    unstamped, stamped = set[str](), set[str]()
    for connection, received, raw in bag.messages(connections=wanted) if wanted else ():
        message = bag.deserialize(raw, connection.msgtype)
        stamp = getattr(getattr(message, "header", None), "stamp", None)
        time = stamp.sec * 10**9 + stamp.nanosec if stamp else 0
        (stamped if time else unstamped).add(connection.topic)
        row = {"time": time or received}
        _flatten(message, connection.topic.strip("/").replace("/", "."), [], row)
        if connection.topic == measured:
            row = {_as_channel(name, connection.topic): value for name, value in row.items()}
        if len(row) > 1:
            yield row
    if unstamped:
        other = ", whose clock may differ from that of the others" * bool(stamped)
        source.note(f"Without header stamps, these use the recorder's time{other}: {', '.join(sorted(unstamped))}.")


def _as_channel(name: str, topic: str) -> str:
    field, _, joint = name.removeprefix(topic.strip("/").replace("/", ".") + ".").partition(".")
    return f"{_MEASURED[field]}.{joint}" if field in _MEASURED else name


def _flatten(value: Any, name: str, joints: list[str], row: dict[str, Any]) -> None:
    """Numeric fields under dotted names. An array goes by the message's joint names, whose order may change."""
    if isinstance(value, int | float | np.number | np.bool_):
        row[name] = float(value)
    elif isinstance(value, np.ndarray | list) and len(value) <= _LONGEST_ARRAY:
        items = value.tolist() if isinstance(value, np.ndarray) else value
        by_joint = len(items) == len(joints) and isinstance(value, np.ndarray)
        for key, item in zip(joints if by_joint else range(len(items)), items, strict=True):
            _flatten(item, f"{name}.{key}", joints, row)
    elif dataclasses.is_dataclass(value):
        names = getattr(value, "joint_names", getattr(value, "name", None))
        for field in dataclasses.fields(value):
            if (
                field.name not in ("header", "layout")
                and not field.name.isupper()
                and not field.name.endswith(("covariance", "__"))
            ):
                _flatten(
                    getattr(value, field.name),
                    f"{name}.{field.name}",
                    names if isinstance(names, list) else joints,
                    row,
                )
