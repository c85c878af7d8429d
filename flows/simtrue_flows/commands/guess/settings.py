"""A whole commented `params.yaml`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from itertools import islice
from pathlib import Path

from simtrue.logs import naming
from simtrue.logs.read import LogFile, find_logs, numbers_in
from simtrue.model.bundle import load_bundle
from simtrue.model.catalogue import Catalogue
from simtrue.model.source import Source
from simtrue.names import ParameterName
from simtrue.settings.units import TIME_UNITS
from simtrue_flows.commands.guess import lerobot, unitree
from simtrue_flows.commands.guess.rig import rig_section, with_loops
from simtrue_flows.commands.guess.section import Section, Undecided
from simtrue_flows.commands.guess.signals import signals_section
from simtrue_flows.commands.guess.text import quoted

LOGS_READ = 10
"""Enough to see how the values are scaled, also if a joint rests in some."""
_GENERIC_FILE_NAMES = ("model", "scene", "robot")
_EXAMPLES = {("joint", "damping"): "{bounds: [0, 5]}", ("body", "mass"): "{measured: 1.0, sigma: 0.01}"}
"""Written as comments, for the user to switch on."""


def load_source(root: Path, model: str, is_driven: bool = False) -> Source:
    """One that `is_driven` gains motors if it has no actuator."""
    return Source(load_bundle(root, model, driven=["*"] * is_driven).spec().compile())


def guess_settings(root: Path, model: str, logs: str, calibration: Mapping[str, int] | None = None) -> str:
    """`calibration` is a LeRobot arm's. Raises `Undecided` where a guess could be wrong unnoticed."""
    source = load_source(root, model)
    files = [LogFile(path, path.name) for path in islice(find_logs(root, logs).values(), LOGS_READ)]
    columns = files[0].columns
    needs_motors = not source.model.nactuator and any("target" in naming.roles(column) for column in columns)
    if needs_motors:
        source = load_source(root, model, is_driven=True)

    of_lerobot = lerobot.signals_section(source, files, calibration or {})
    is_unitrees = unitree.is_among(columns)
    source = with_loops(source, columns, partial(numbers_in, files), are_targets=bool(of_lerobot) or is_unitrees)
    logged = columns
    if of_lerobot:
        section = of_lerobot
    elif is_unitrees:
        section, logged = unitree.signals_section(source, files)
    else:
        section = Section(signals_section(source, columns))
    signals = section.lines
    if needs_motors and not source.pd and not any(line.lstrip().startswith("ctrl.") for line in signals):
        signals = [
            *(signals or ["    signals:"]),
            "      ctrl.*: ctrl.*  # the model has no actuators, so it gains motors",
        ]
    lines = [
        "# Guessed by `simtrue init`. `simtrue check` shows what it means; docs/settings.md lists every key.",
        "robots:",
        f"  {quoted(_robot_name(root, model))}:",
        f"    model: {quoted(model)}",
        f"    logs: {quoted(logs)}",
        _time_line(columns),
        *signals,
        *_parameters_section(source),
        "    holdout: 0.3  # the end of each log is kept for the verdict; or a list of log patterns",
        *rig_section(source, logged),
    ]
    text = "\n".join(lines) + "\n"
    if section.question:
        raise Undecided(section.question, text)
    return text


def _robot_name(root: Path, model: str) -> str:
    """After the model's file, or after the folder if that says nothing."""
    stem = Path(model).stem
    name = root.name if stem in _GENERIC_FILE_NAMES else stem
    return re.sub(r"[^0-9A-Za-z_]+", "_", name).strip("_") or "robot"


def _time_line(columns: list[str]) -> str:
    column = naming.time_column(columns) or columns[0]
    _, unit = naming.split_unit(column)
    unit_entry = f", unit: {unit}" if unit in TIME_UNITS else ""
    return f"    time: {{column: {quoted(column)}{unit_entry}}}  # integer times need a unit: s, ms, us or ns"


def _parameters_section(source: Source) -> list[str]:
    """`auto`, and as comments what the user might know better."""
    names = [ParameterName(name) for name in Catalogue(source).entries]
    examples = {
        next((name for name in names if name.is_a(*wanted)), None): entry for wanted, entry in _EXAMPLES.items()
    }
    return [
        "    auto: true  # simtrue chooses what to fit; `plain` keeps to what MJCF holds",
        "    # parameters:  # what you list here stands, whatever is chosen",
        *(f"    #   {quoted(str(name))}: {entry}" for name, entry in examples.items() if name),
    ]
