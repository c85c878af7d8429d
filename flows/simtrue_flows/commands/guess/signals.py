"""The `signals` section: which column holds which channel.

A column's name is read as a role (target, force, position or velocity) and an element (a joint or an actuator).
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.logs import naming
from simtrue.logs.signals import PREFIXES
from simtrue.model.channels import Channel
from simtrue.model.source import Source
from simtrue_flows.commands.guess.folding import Reading, folded_lines
from simtrue_flows.commands.guess.text import entry, quoted

_FILLER = {"joint", "motor", "actuator", "servo", "measured", "est", "state", "states", "actual", "feedback"}
"""Words that tell no element from another."""
_DERIVED = {"error", "output", "accelerations", "filtered"}
"""Words that mark a column as computed from others, and so as no raw signal."""
_CONTROLLER = re.compile(r".*(?=\.(reference|desired|feedback|actual)\.)")
"""The name of a `ros2_control` controller, which says what it commands and not what a field of its state holds."""
_GUESSED_FIELDS = ("ctrl", "qpos", "qvel")
_MAX_LINES_WITHOUT_MODEL = 120
"""They are printed, and a recording may have thousands of columns."""

HEADER = "    signals:  # channel: column. Confirm each; a column already named as a channel needs no line"

_EXACT, _LIKELY, _BARE_NAME, _MEASURED_FORCE, _SPEED_FOR_FORCE = range(5)
"""How well a column suits a channel. The lowest wins."""


def signals_section(source: Source, columns: list[str], skipped: Container[str] = ()) -> list[str]:
    """Lines for the commands and states that no column is named after, and that are not `skipped`."""
    candidates = _candidates(columns)
    by_name: dict[str, Reading] = {}
    by_place = []
    unmapped = []
    for name, channel in source.channels.items():
        if name in columns or name in skipped or channel.field not in _GUESSED_FIELDS or channel.optional:
            continue
        if column := _column_by_name(source, channel, candidates):
            by_name[name] = Reading(column, naming.split_unit(column)[1])
        elif column := _column_by_place(source, channel, candidates):
            by_place.append(f"{_mapping(name, column)}  # by its place alone: confirm the order")
        elif channel.field != "qvel":
            required = "; required" if channel.is_command else ""
            unmapped.append(f"      # {quoted(name)}: COLUMN  # none was recognised{required}")
    lines = [*folded_lines(by_name, source.channels, columns), *by_place, *unmapped]
    return [HEADER, *lines] if lines else []


def column_of(source: Source, channel: str, columns: list[str]) -> str | None:
    """The column that is named as the channel, or else the one whose name suits it best."""
    if channel in columns:
        return channel
    return _column_by_name(source, source.channels[channel], _candidates(columns))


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


def _candidates(columns: list[str]) -> list[str]:
    return [column for column in columns if not _is_derived(column)]


def signals_section_without_model(columns: list[str]) -> list[str]:
    """Lines for the columns whose names say what they hold; the user supplies the model's names.

    Where several columns suit one channel, a position comes first, and the others are comments.
    """
    named_as_channels = {column for column in columns if column.startswith(PREFIXES)}
    by_column = {}
    telling = [name for name in columns if naming.roles(name) and name not in named_as_channels]
    taken = set(named_as_channels)
    for column in sorted(telling, key=lambda column: "qpos" not in naming.roles(column)):
        if not _is_derived(column):
            channel, is_sure = _channel_without_model(column)
            by_column[column] = _mapping(channel, column, is_on=is_sure and channel not in taken)
            taken.add(channel)
    lines = [by_column[column] for column in columns if column in by_column]
    if not lines:
        if named_as_channels:
            return []
        lines = ["      # ctrl.ACTUATOR: COLUMN", "      # qpos.JOINT: COLUMN"]
    header = "    signals:  # use your model's names; `simtrue init` guesses them from it"
    return [header, *lines[:_MAX_LINES_WITHOUT_MODEL]]


def _channel_without_model(column: str) -> tuple[str, bool]:
    """And whether to map it: not if it is a force, which is optional, or if its element is only a placeholder."""
    role = naming.roles(column)[0]
    field = "ctrl" if role == "target" else role
    stem, _ = naming.split_unit(column)
    element = stem.removesuffix(".pos").rpartition(".")[2]
    if "." not in column or naming.roles(element):
        element = "JOINT" if field in ("qpos", "qvel") else "ACTUATOR"
    return f"{field}.{element}", field != "force" and not element.isupper()


def _is_derived(column: str) -> bool:
    return bool(naming.words(column) & _DERIVED)


def _mapping(channel: str, column: str, is_on: bool = True) -> str:
    """With the unit that the column's name gives."""
    return entry(channel, column, unit=naming.split_unit(column)[1], is_on=is_on)


def _column_by_name(source: Source, channel: Channel, columns: list[str]) -> str | None:
    """The column that suits the channel best; None if there is none, or a tie."""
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
    if not ranks:
        return None
    best_rank = min(rank for rank, _ in ranks)
    best = [column for rank, column in ranks if rank == best_rank]
    best = [column for column in best if _by_its_newer_name(column) not in set(best) - {column}]
    return best[0] if len(best) == 1 else None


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


def _column_by_place(source: Source, channel: Channel, columns: list[str]) -> str | None:
    """From a bare array of commands that has one entry per actuator."""
    if not channel.is_command:
        return None
    targets = [name for name in columns if naming.roles(name)[:1] == ["target"] and name not in source.channels]
    numbered = [column for column in targets if column.rpartition(".")[2].isdecimal()]
    arrays = {column.rpartition(".")[0] for column in numbered}
    if len(arrays) != 1 or len(numbered) != source.model.nu:
        return None
    return f"{arrays.pop()}.{channel.index}"
