"""The definitions of a topic's type: the bag's own, or else the user's `.msg` files over those of ROS 2."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore

from simtrue.errors import InputError
from simtrue.logs.formats.bags.containers import Topic

Types = dict[str, Any]
"""By name: its constants and its fields, as `rosbags` parses them."""

_WITHOUT_DEFINITIONS = (Stores.ROS2_HUMBLE, Stores.ROS2_FOXY, Stores.LATEST)
"""Bags hold definitions since Iron, so one that has none is most likely of the first."""
_IDL_PART = re.compile(r"={80}\nIDL: .*\n")


def full_name(name: str) -> str:
    """ROS 1 leaves out the `msg`."""
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


def candidates(topic: Topic, distribution: str | None, folder: Path | None) -> Iterator[Types]:
    """The likeliest first."""
    text = topic.definition.decode(errors="replace")
    name = full_name(topic.type)
    if _IDL_PART.match(text) or re.search(r"^\s*module\s+\w+\s*{", text, re.MULTILINE):
        yield {key: value for part in _IDL_PART.split(text) if part for key, value in get_types_from_idl(part).items()}
    elif text:
        yield get_typestore(Stores.EMPTY).fielddefs | get_types_from_msg(text, name)
    else:
        stated = [store for store in Stores if store.value == f"ros2_{distribution}"]
        own = _of_user(folder, name.partition("/")[0]) if folder else {}
        yield from (_of_distribution(store) | own for store in (*stated, *_WITHOUT_DEFINITIONS))


@functools.cache
def _of_distribution(store: Stores) -> Types:
    return dict(get_typestore(store).fielddefs)


def _of_user(folder: Path, package: str) -> Types:
    """A file in `<package>/msg/` belongs to that package, and any other to the topic's."""
    types: Types = {}
    for file in sorted(folder.rglob("*.msg")):
        owner = file.resolve().parents[1].name if file.parent.name == "msg" else package
        try:
            types |= get_types_from_msg(file.read_text("utf-8-sig", "replace"), f"{owner}/msg/{file.stem}")
        except TypesysError:
            raise InputError(f"{file} is no definition of a ROS message. Correct it, or move it away.") from None
    if not types:
        raise InputError(f"--messages {folder} holds no .msg file. Name the folder of the packages that define them.")
    return types
