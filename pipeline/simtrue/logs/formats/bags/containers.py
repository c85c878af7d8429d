"""The topics and raw messages of a bag, whose kind is told from its content."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtrue.logs.formats.chunks import Source

_MAGIC = {b"#ROSBAG V2": ".bag", b"\x89MCAP": ".mcap", b"SQLite format 3": ".db3"}
_CURES = {
    ".bag": "Copy it again or, if its recorder was killed, run `rosbag reindex`",
    ".mcap": "Copy it again or, if its recorder was killed, run `mcap recover`",
    ".db3": "Copy it again",
    None: "Import the .db3 or .mcap files inside it, or run `ros2 bag reindex`",
}


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    encoding: str
    """As MCAP names them: `cdr`, `ros1`, `json` or `protobuf`."""
    definition: bytes
    """Of its type; empty if the bag has none."""


@dataclass(frozen=True)
class Bag:
    topics: dict[int, Topic]
    messages: Callable[[Collection[int]], Iterable[tuple[int, int, bytes]]]
    """Of some topics, in order of time: the topic's number, when it was received in nanoseconds, and its bytes."""
    distribution: str | None = None


def kind_of(path: Path) -> str | None:
    """The suffix that a file with this content usually has."""
    with path.open("rb") as file:
        head = file.read(max(map(len, _MAGIC)))
    return next((suffix for magic, suffix in _MAGIC.items() if head.startswith(magic)), None)


@contextlib.contextmanager
def opened(source: Source) -> Iterator[Bag]:
    rosbag1, rosbag2, mcap = map(source.library, ("rosbags.rosbag1", "rosbags.rosbag2", "mcap.exceptions"))
    from simtrue.logs.formats.bags.ros1 import SlicedReader  # it needs that library

    path = source.path
    kind = None if path.is_dir() else kind_of(path)
    if kind is None and not path.is_dir():
        raise source.refuse("it begins as no ROS bag or MCAP file does. Check that its suffix fits its content.")
    if kind and path.suffix != kind:  # the library goes by the suffix
        path = source.scratch / f"recording{kind}"
        path.symlink_to(source.path.resolve())
    try:
        if kind == ".mcap" and not _is_all_ros2(source):
            with path.open("rb") as file:
                yield _of_mcap(source.library("mcap.reader").make_reader(file))
        else:
            with SlicedReader(path) if kind == ".bag" else rosbag2.Reader(path) as reader:
                yield _of_ros(reader, "ros1" if kind == ".bag" else "cdr")
    except (rosbag1.ReaderError, rosbag2.ReaderError, mcap.McapError, KeyError) as error:  # the last: a foreign schema
        cure = "Convert it with `ros2 bag convert`" if "not supported" in str(error) else _CURES[kind]
        raise source.refuse(f"this bag cannot be read ({str(error) or 'it ends too soon'}). {cure}.") from None


def _is_all_ros2(source: Source) -> bool:
    """Then `rosbags` reads it, which is the faster."""
    with source.path.open("rb") as file:
        reader = source.library("mcap.reader").make_reader(file)
        summary = reader.get_summary()
        encodings = {schema.encoding for schema in summary.schemas.values()} if summary else set()
        return bool(reader.get_header().profile == "ros2" and set() < encodings <= {"ros2msg", "ros2idl"})


def _of_ros(reader: Any, encoding: str) -> Bag:
    def messages(numbers: Collection[int]) -> Iterator[tuple[int, int, bytes]]:
        connections = [each for each in reader.connections if each.id in numbers]
        return ((each.id, received, raw) for each, received, raw in reader.messages(connections))

    topics = {c.id: Topic(c.topic, c.msgtype, encoding, c.msgdef.data.encode()) for c in reader.connections}
    return Bag(topics, messages, getattr(reader, "ros_distro", None))


def _of_mcap(reader: Any) -> Bag:
    summary = reader.get_summary()
    if summary and summary.channels:
        pairs = ((summary.schemas.get(channel.schema_id), channel) for channel in summary.channels.values())
    else:
        pairs = ((schema, channel) for schema, channel, _ in reader.iter_messages(log_time_order=False))
    topics = {
        channel.id: Topic(
            channel.topic, schema.name if schema else "", channel.message_encoding, schema.data if schema else b""
        )
        for schema, channel in pairs
    }

    def messages(numbers: Collection[int]) -> Iterator[tuple[int, int, bytes]]:
        found = reader.iter_messages([topics[number].name for number in numbers])
        return ((channel.id, message.log_time, message.data) for _, channel, message in found if channel.id in numbers)

    return Bag(topics, messages)
