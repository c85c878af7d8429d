"""The `signals` section, from the columns that suit each channel."""

from __future__ import annotations

import itertools
from collections.abc import Container, Mapping

from simtrue.errors import listed
from simtrue.logs import joints, naming
from simtrue.logs.signals import PREFIXES
from simtrue.model.source import Source
from simtrue_flows.commands.guess.columns import (
    GUESSED_FIELDS,
    column_by_place,
    columns_by_name,
    is_derived,
    raw_columns,
)
from simtrue_flows.commands.guess.folding import Reading, folded_lines
from simtrue_flows.commands.guess.section import Section
from simtrue_flows.commands.guess.text import comment, entry, quoted

_MAX_LINES_WITHOUT_MODEL = 120
"""They are printed, and a recording may have thousands of columns."""

HEADER = "    signals:  # channel: column. Confirm each; a column already named as a channel needs no line"


def signals_section(
    source: Source, columns: list[str], skipped: Container[str] = (), in_degrees: bool = False
) -> Section:
    """Lines for the commands and states that no column is named after, and that are not `skipped`.

    `in_degrees` says that the hinges' readings are, if their columns are named alike and so come from one logger.
    """
    candidates = raw_columns(columns)
    by_name: dict[str, Reading] = {}
    rivals: dict[str, list[str]] = {}
    by_place = []
    unmapped = []
    for name, channel in source.channels.items():
        if name in columns or name in skipped or channel.field not in GUESSED_FIELDS or channel.optional:
            continue
        suited = columns_by_name(source, channel, candidates)
        if len(suited) == 1:
            by_name[name] = _reading(suited[0])
        elif column := column_by_place(source, channel, candidates):
            by_place.append(f"{_mapping(name, column)}  # by its place alone: confirm the order")
        elif suited:
            rivals[name] = suited
        elif channel.field != "qvel":
            required = "; required" if channel.is_command else ""
            unmapped.append(f"      # {quoted(name)}: COLUMN  # none was recognised{required}")
    if in_degrees and _are_named_alike(source, by_name):
        by_name |= {name: _in_degrees(source, name, reading) for name, reading in by_name.items()}
    choices, question = _choices(source, rivals, columns)
    lines = [*folded_lines(by_name, source.channels, columns), *choices, *by_place, *unmapped]
    return Section([HEADER, *lines] if lines else [], question)


def _reading(column: str) -> Reading:
    return Reading(column, naming.split_unit(column)[1])


def _are_named_alike(source: Source, readings: Mapping[str, Reading]) -> bool:
    angles = (name for name in readings if name.startswith("qpos.") and source.channels[name].unit == "rad")
    return len({frozenset(naming.words(readings[name].column) - naming.words(name)) for name in angles}) == 1


def _in_degrees(source: Source, name: str, reading: Reading) -> Reading:
    channel = source.channels[name]
    joint = source.servo_joint(channel.owner) if channel.is_command else channel.owner
    if reading.unit or joint is None or not joints.is_hinge(source.model, joint):
        return reading
    return reading._replace(unit="deg/s" if channel.field == "qvel" else "deg")


def _choices(source: Source, rivals: Mapping[str, list[str]], columns: list[str]) -> tuple[list[str], str]:
    """Comments with each way to map the channels that several columns suit. For commands, also a question."""
    lines = []
    of_commands = []
    for field in GUESSED_FIELDS:
        own = {name: suited for name, suited in rivals.items() if source.channels[name].field == field}
        for choice in itertools.zip_longest(*own.values()):
            readings = {name: _reading(column) for name, column in zip(own, choice, strict=True) if column}
            entries = [line.strip() for line in folded_lines(readings, source.channels, columns)]
            lines += [comment(f"{line}  # several columns suit: switch one on") for line in entries]
            of_commands += entries[:1] * (field == "ctrl")
    if not of_commands:
        return lines, ""
    options = listed(f"`{line}`" for line in of_commands)
    return lines, f"Several columns could be what the motors got: {options}. Remove the # before the right ones."


def signals_section_without_model(columns: list[str]) -> list[str]:
    """Lines for the columns whose names say what they hold; the user supplies the model's names.

    Where several columns suit one channel, a position comes first, and the others are comments.
    """
    named_as_channels = {column for column in columns if column.startswith(PREFIXES)}
    by_column = {}
    telling = [name for name in columns if naming.roles(name) and name not in named_as_channels]
    taken = set(named_as_channels)
    for column in sorted(telling, key=lambda column: "qpos" not in naming.roles(column)):
        if not is_derived(column):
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


def _mapping(channel: str, column: str, is_on: bool = True) -> str:
    """With the unit that the column's name gives."""
    return entry(channel, column, unit=naming.split_unit(column)[1], is_on=is_on)
