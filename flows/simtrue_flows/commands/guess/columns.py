"""Which column holds which channel.

A column's name is read as a role (target, force, position or velocity) and an element (a joint or an actuator).
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.logs import naming
from simtrue.logs.signals import PREFIXES
from simtrue.model.channels import Channel
from simtrue.model.source import Source

_FILLER = {"joint", "motor", "actuator", "servo", "measured", "est", "state", "states", "actual", "feedback"}
"""Words that tell no element from another."""
_DERIVED = {"error", "output", "accelerations", "filtered"}
"""Words that mark a column as computed from others, and so as no raw signal."""
_CONTROLLER = re.compile(r".*(?=\.(reference|desired|feedback|actual)\.)")
"""The name of a `ros2_control` controller, which says what it commands and not what a field of its state holds."""
GUESSED_FIELDS = ("ctrl", "qpos", "qvel")
_EXACT, _LIKELY, _BARE_NAME, _MEASURED_FORCE, _SPEED_FOR_FORCE, _FURTHER_WORDS = range(6)
"""How well a column suits a channel. The lowest wins."""


def column_of(source: Source, channel: str, columns: list[str]) -> str | None:
    """The column that is named as the channel, or else the one whose name suits it best."""
    if channel in columns:
        return channel
    suited = columns_by_name(source, source.channels[channel], raw_columns(columns))
    return suited[0] if len(suited) == 1 else None


def without_unfilled(columns: list[str], read: Callable[[str], Array]) -> list[str]:
    """Without switches that are named like forces, and without commands and forces left at zero beside a live one."""
    by_element: dict[frozenset[str], list[str]] = {}
    unfilled = set()
    for column in (column for column in columns if not column.startswith(PREFIXES)):
        roles = naming.roles(column)
        if roles[:1] == ["force"] and 1 in (levels := _levels(read, column)) and levels <= {0, 1}:
            unfilled.add(column)
        elif roles[:1] in (["target"], ["force"]):
            by_element.setdefault(frozenset(_distinctive_words(naming.split_unit(column)[0])), []).append(column)
    for siblings in (siblings for siblings in by_element.values() if len(siblings) > 1):
        empty = {column for column in siblings if _levels(read, column) == {0}}
        live_roles = {role for column in set(siblings) - empty for role in naming.roles(column)} & {"target", "force"}
        unfilled |= {column for column in empty if live_roles.intersection(naming.roles(column))}
    return [column for column in columns if column not in unfilled]


def _levels(read: Callable[[str], Array], column: str) -> set[float]:
    """Its three lowest values; none if it holds text or lists."""
    try:
        return set(np.unique(np.nan_to_num(read(column)))[:3].tolist())
    except InputError:
        return set()


def raw_columns(columns: list[str]) -> list[str]:
    return [column for column in columns if not is_derived(column)]


def is_derived(column: str) -> bool:
    return bool(naming.words(column) & _DERIVED)


def columns_by_name(source: Source, channel: Channel, columns: list[str]) -> list[str]:
    """Those that suit the channel best. One with a word of its own, such as `meas`, suits only where no other does."""
    elements = _element_names(source, channel)
    commanded = _commanded_by(source, channel) if channel.is_command else ""
    ranks = []
    for column in (column for column in columns if column not in source.channels):
        stem, _ = naming.split_unit(column)
        element = _element_in(stem, elements)
        rank = _rank_of_roles(channel, _roles_beside(stem, element), commanded)
        if rank is not None and (element or _describes_element(source, stem, elements)):
            ranks.append(((rank, not element), column))  # the whole name beats its words in any order
        elif _is_bare_component(channel, stem):
            ranks.append(((_LIKELY, True), column))
        elif stem == elements[0] and _may_go_bare(source, channel, column, columns):
            ranks.append(((_BARE_NAME, False), column))
        elif rank is not None and channel.field in GUESSED_FIELDS and _has_further_words(source, stem, elements):
            ranks.append(((_FURTHER_WORDS + rank, True), column))
    if not ranks:
        return []
    best_rank = min(rank for rank, _ in ranks)
    best = [column for rank, column in ranks if rank == best_rank]
    return [column for column in best if _by_its_newer_name(column) not in set(best) - {column}]


def _may_go_bare(source: Source, channel: Channel, column: str, columns: list[str]) -> bool:
    """A column named as an actuator is its command. One named as a joint is its position, unless it is a command."""
    if channel.field != "qpos":
        return channel.is_command
    command = f"ctrl.{naming.split_unit(column)[0]}"
    return command not in source.channels or column_of(source, command, columns) != column


def _element_names(source: Source, channel: Channel) -> list[str]:
    """The channel's own element and, for an actuator's, the joint that it drives."""
    names = [channel.name.partition(".")[2]]
    is_actuators = channel.is_command or channel.field == "actuator_force"
    joint = source.driven_joint(channel.owner) if is_actuators else None
    if joint is not None:
        names.append(source.model.joint(joint).name)
    return names


def _element_in(stem: str, elements: list[str]) -> str | None:
    """The first that stands whole between the dots of the column's name."""
    return next((element for element in elements if f".{element}." in f".{stem}."), None)


def _roles_beside(stem: str, element: str | None) -> list[str]:
    """The element's name is left out, since it may hold a word such as `angle` itself."""
    if not element:
        return naming.roles(stem)
    before, _, after = f".{stem}.".rpartition(f".{element}.")
    return naming.roles(f"{_CONTROLLER.sub('', before)}.{after}")


def _by_its_newer_name(column: str) -> str:
    """In ROS 2 Humble, a controller's state has each field under two names."""
    return column.replace(".desired.", ".reference.").replace(".actual.", ".feedback.")


def _commanded_by(source: Source, command: Channel) -> str:
    """The role of what it asks for."""
    if source.servo_joint(command.owner) is not None:
        return "qpos"
    return "qvel" if source.is_speed_servo(command.owner) else "force"


def _rank_of_roles(channel: Channel, roles: list[str], commanded: str) -> int | None:
    """None if a column with these roles cannot hold the channel."""
    main_role = roles[0] if roles else None
    if not channel.is_command:
        return _EXACT if main_role == channel.name.partition(".")[0] else None
    if main_role == "target":
        if commanded in roles:
            return _EXACT
        if roles == ["target", "qvel"] and commanded == "force":
            return _SPEED_FOR_FORCE
        return _LIKELY if len(roles) == 1 else None
    if main_role == commanded == "force":
        return _MEASURED_FORCE
    return None


def _describes_element(source: Source, stem: str, elements: list[str]) -> bool:
    """Whether the name has just an element's words, beside its role. With one degree of freedom it needs none."""
    words = _distinctive_words(stem)
    if not words and source.model.nv == 1:
        return True
    return any(words == _distinctive_words(element) for element in elements)


def _has_further_words(source: Source, stem: str, elements: list[str]) -> bool:
    """Whether it has an element's words, and beside those only some that tell of no other joint or actuator."""
    words = _distinctive_words(stem)
    for own in filter(words.issuperset, filter(None, map(_distinctive_words, elements))):
        further = words - own
        if not any(word.isdecimal() or len(word) == 1 for word in further):
            return further.isdisjoint(_words_of_elements(tuple(source.channels)))
    return False


@functools.cache
def _words_of_elements(channels: tuple[str, ...]) -> frozenset[str]:
    return frozenset().union(*map(_distinctive_words, channels))


def of_any_joint(columns: list[str], role: str) -> list[str]:
    """Those whose names tell what they hold, and not of which joint."""
    stems = {column: naming.split_unit(column)[0] for column in columns}
    return [name for name, stem in stems.items() if naming.roles(stem)[:1] == [role] and not _distinctive_words(stem)]


def _distinctive_words(name: str) -> set[str]:
    return naming.words(name) - naming.ROLE_WORDS - _FILLER


def _is_bare_component(channel: Channel, stem: str) -> bool:
    """As `x`, `qw` or `vx` are of a free joint."""
    element = channel.name.partition(".")[2]
    return channel.field in ("qpos", "qvel") and "." in element and stem == element.rpartition(".")[2]


def column_by_place(source: Source, channel: Channel, columns: list[str]) -> str | None:
    """From a bare array of commands that has one entry per actuator."""
    if not channel.is_command:
        return None
    targets = [name for name in columns if naming.roles(name)[:1] == ["target"] and name not in source.channels]
    numbered = [column for column in targets if column.rpartition(".")[2].isdecimal()]
    arrays = {column.rpartition(".")[0] for column in numbered}
    if len(arrays) != 1 or len(numbered) != source.model.nu:
        return None
    return f"{arrays.pop()}.{channel.index}"
