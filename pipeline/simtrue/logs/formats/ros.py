"""ROS 1 bags, ROS 2 bags and MCAP files, with no ROS installed. Each message becomes a row, at its own stamp."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from simtrue.logs.formats.chunks import Chunks, Source, tables_of

_NO_SIGNAL_TYPES = re.compile(
    r"sensor_msgs/.*(Image|PointCloud2?|LaserScan|CameraInfo)$|(tf2|rcl_interfaces|rosgraph)\w*/|OccupancyGrid"
)
_COMMAND_TOPIC = re.compile(r"command|cmd|desired|target|goal|ref|setpoint")
_JOINT_STATE_PREFIXES = {"position": "qpos", "velocity": "qvel", "effort": "effort"}
_LONGEST_ARRAY = 256
"""A longer array is a picture, a scan or a map, and not a signal per joint."""
_TYPES_CACHED = 256
"""Each bag defines its message types anew, so those of earlier bags must not be kept for ever."""


def read(source: Source) -> Chunks:
    highlevel = source.library("rosbags.highlevel")
    from simtrue.logs.formats.ros1 import Bag  # it needs that library

    try:
        with Bag(source.path) as bag:
            for table in tables_of(source, _rows(source, bag)):
                yield "", table.set_column(0, "time", table["time"].cast(pa.timestamp("ns")))
    except (highlevel.AnyReaderError, *highlevel.anyreader.ReaderErrors) as error:
        raise source.refuse(f"it is no whole bag ({error}). Copy it again, or reindex it with ROS.") from None


def _rows(source: Source, bag: Any) -> Iterator[dict[str, Any]]:
    connections = _signal_connections(source, bag)
    if not connections:  # to the bag, an empty list means all of them
        return
    measured_topic = _measured_joint_states(connections)
    stamped_topics: set[str] = set()
    unstamped_topics: set[str] = set()
    for connection, received, raw in bag.messages(connections=connections):
        message = bag.deserialize(raw, connection.msgtype)
        stamp = _header_stamp(message)
        if stamp:
            stamped_topics.add(connection.topic)
        else:
            unstamped_topics.add(connection.topic)

        row = {"time": stamp or received}
        prefix = connection.topic.strip("/").replace("/", ".")
        _add_fields(row, prefix, message, joints=[])
        if connection.topic == measured_topic:
            row = {_as_channel(column, prefix): value for column, value in row.items()}
        if len(row) > 1:
            yield row

    if unstamped_topics:
        caution = ", whose clock may differ from that of the others" if stamped_topics else ""
        topics = ", ".join(sorted(unstamped_topics))
        source.note(f"Without header stamps, these use the recorder's time{caution}: {topics}.")


def _signal_connections(source: Source, bag: Any) -> list[Any]:
    connections = [
        connection
        for connection in bag.connections
        if not _NO_SIGNAL_TYPES.search(connection.msgtype) and connection.msgtype in bag.typestore.fielddefs
    ]
    all_topics = {connection.topic for connection in bag.connections}
    skipped = sorted(all_topics - {connection.topic for connection in connections})
    if skipped:
        source.note(f"Left out, as they are no signals or the bag does not define their type: {', '.join(skipped)}.")
    return connections


def _measured_joint_states(connections: list[Any]) -> str | None:
    """The topic that holds the measured joint states: one named /joint_states if there is one, and the shortest."""
    topics = {connection.topic for connection in connections if connection.msgtype.endswith("/JointState")}
    measured = [topic for topic in topics if not _COMMAND_TOPIC.search(topic)]
    return min(measured, key=lambda topic: (not topic.endswith("/joint_states"), len(topic), topic), default=None)


def _header_stamp(message: Any) -> int:
    """In nanoseconds; 0 if the message has no header, or its stamp was never set."""
    header = getattr(message, "header", None)
    stamp = getattr(header, "stamp", None)
    return stamp.sec * 10**9 + stamp.nanosec if stamp else 0


def _as_channel(column: str, topic_prefix: str) -> str:
    """joint_states.position.knee becomes qpos.knee."""
    field, _, joint = column.removeprefix(topic_prefix + ".").partition(".")
    return f"{_JOINT_STATE_PREFIXES[field]}.{joint}" if field in _JOINT_STATE_PREFIXES else column


def _add_fields(row: dict[str, Any], name: str, value: Any, joints: list[str]) -> None:
    """Numeric fields under dotted names. An array goes by the message's joint names, whose order may change."""
    if isinstance(value, int | float | np.number | np.bool_):
        row[name] = float(value)
    elif isinstance(value, np.ndarray | list) and len(value) <= _LONGEST_ARRAY:
        items = value.tolist() if isinstance(value, np.ndarray) else value
        is_per_joint = isinstance(value, np.ndarray) and len(items) == len(joints)
        keys = joints if is_per_joint else range(len(items))
        for key, item in zip(keys, items, strict=True):
            _add_fields(row, f"{name}.{key}", item, joints)
    elif dataclasses.is_dataclass(value):
        names = getattr(value, "joint_names", getattr(value, "name", None))
        if isinstance(names, list):
            joints = names
        message_type: type = type(value)
        for field in _signal_fields(message_type):
            _add_fields(row, f"{name}.{field}", getattr(value, field), joints)


@functools.lru_cache(maxsize=_TYPES_CACHED)
def _signal_fields(message_type: type) -> list[str]:
    """All but headers, layouts, constants, covariances and the library's own."""
    names = [field.name for field in dataclasses.fields(message_type)]
    return [
        name
        for name in names
        if name not in ("header", "layout") and not name.isupper() and not name.endswith(("covariance", "__"))
    ]
