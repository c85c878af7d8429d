"""A topic's raw messages as numbers, in any of the encodings."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError, Message
from rosbags.typesys import TypesysError

from simtrue.arrays import Array
from simtrue.logs.formats.bags import definitions, layouts
from simtrue.logs.formats.bags.containers import Topic
from simtrue.logs.formats.chunks import Source

Decoded = tuple[Array, Any, Callable[[Any], Array]]
"""Which of the messages are alike, their dicts and lists, and what gives the numbers that a leaf stands for."""
Decoder = Callable[[list[bytes]], Iterator[Decoded]]
FAULTS = (ValueError, KeyError, TypeError, TypesysError, DecodeError)
"""What a message that does not fit its type raises."""


class Undefined(Exception):
    """The reason why a topic cannot be decoded, and the cure."""


def decoder_of(source: Source, topic: Topic, first: bytes, distribution: str | None) -> Decoder:
    if topic.encoding == "json":
        return _one_by_one(json.loads)
    if topic.encoding == "protobuf":
        files = descriptor_pb2.FileDescriptorSet.FromString(topic.definition).file
        message_class = message_factory.GetMessages(files)[topic.type]
        return _one_by_one(lambda raw: _plain(message_class.FromString(raw)))
    if topic.encoding not in ("cdr", "ros1"):
        raise Undefined(f"simtrue does not read its encoding, {topic.encoding}. Convert it to JSON or protobuf")

    about = definitions.full_name(topic.type), topic.encoding == "cdr"
    for types in definitions.candidates(topic, distribution, source.messages):
        try:
            layouts.Layout(first, about[0], types, about[1])
        except FAULTS:
            continue
        return _by_layout(types, *about)
    if topic.definition:
        raise Undefined(f"its messages do not fit the bag's definition of {topic.type}")
    raise Undefined(
        f"the bag holds no definition of {topic.type}, and none that is known fits. "
        "Give the folder of its package's .msg files, in the version that was recorded, with --messages"
    )


def _by_layout(types: definitions.Types, name: str, is_cdr: bool) -> Decoder:
    def decode(raws: list[bytes]) -> Iterator[Decoded]:
        for rows, tree, table in layouts.by_layout(raws, name, types, is_cdr):
            yield rows, tree, lambda place, table=table: place.read(table)  # type: ignore[misc]

    return decode


def _one_by_one(parse: Callable[[bytes], Any]) -> Decoder:
    return lambda raws: ((np.array([row]), parse(raw), np.atleast_1d) for row, raw in enumerate(raws))


def _plain(value: Any) -> Any:
    """The library's own conversion leaves out zeros, or writes long integers as text."""
    if isinstance(value, Message):
        is_there = (f for f in value.DESCRIPTOR.fields if not f.has_presence or value.HasField(f.name))
        return {field.name: _plain(getattr(value, field.name)) for field in is_there}
    if hasattr(value, "items"):
        return {str(key): _plain(item) for key, item in value.items()}
    return value if isinstance(value, int | float | str | bytes) else list(map(_plain, value))
