"""A whole commented `params.yaml`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from simtrue.logs import naming
from simtrue.logs.read import LogFile, find_logs, numbers_in
from simtrue.model.bundle import load_bundle
from simtrue.model.catalogue import Catalogue
from simtrue.model.source import Source
from simtrue.names import ParameterName
from simtrue_flows.commands.guess import bench, late_speeds, lerobot, px4, unitree
from simtrue_flows.commands.guess.base import floating_base, free_channels
from simtrue_flows.commands.guess.clock import time_line
from simtrue_flows.commands.guess.columns import column_of, without_unfilled
from simtrue_flows.commands.guess.feet import feet_lines
from simtrue_flows.commands.guess.imu import Imu, find_imu, imu_lines
from simtrue_flows.commands.guess.recordings import LOGS_READ, Recording, columns_in
from simtrue_flows.commands.guess.rig import rig_section, with_loops
from simtrue_flows.commands.guess.section import Section, Undecided
from simtrue_flows.commands.guess.signals import HEADER, signals_section
from simtrue_flows.commands.guess.stand import stand_logs
from simtrue_flows.commands.guess.text import comment, quoted
from simtrue_flows.commands.guess.torques import torque_columns, torque_lines

_GENERIC_FILE_NAMES = ("model", "scene", "robot")
_EXAMPLES = {("joint", "damping"): "{bounds: [0, 5]}", ("body", "mass"): "{measured: 1.0, sigma: 0.01}"}
"""Written as comments, for the user to switch on."""


def load_source(root: Path, model: str, is_driven: bool = False) -> Source:
    """One that `is_driven` gains motors if it has no actuator."""
    return Source(load_bundle(root, model, driven=["*"] * is_driven).spec().compile())


def guess_settings(
    root: Path, model: str, logs: str, calibration: Mapping[str, int] | None = None, in_degrees: bool = False
) -> str:
    """`calibration` is a LeRobot arm's. Raises `Undecided` where a guess could be wrong unnoticed."""
    source = load_source(root, model)
    recordings = [Recording(name, path) for name, path in find_logs(root, logs).items()]
    files = [recording.file for recording in recordings[:LOGS_READ]]
    columns = files[0].columns
    vehicle = px4.vehicle_of(source)
    if vehicle is not None and px4.is_among(columns):
        return _whole_text(root, model, logs, source, files[0], px4.signals_section(source, vehicle, recordings[0]))

    needs_motors = not source.model.nactuator and any("target" in naming.roles(column) for column in columns)
    if needs_motors:
        source = load_source(root, model, is_driven=True)

    of_lerobot = lerobot.signals_section(source, files, calibration or {})
    is_unitrees = unitree.is_among(columns)
    if not of_lerobot and not is_unitrees:
        columns = without_unfilled(columns, partial(numbers_in, files))
        if not any(column_of(source, name, columns) for name, each in source.channels.items() if each.is_command):
            bench.refuse_one_joint_logs(source, model, recordings)
    source = with_loops(source, columns, files, are_targets=bool(of_lerobot) or is_unitrees)
    gains = bench.gains_by_log(source, recordings)
    source = bench.with_usual_gains(source, gains)

    imu = find_imu(source, recordings)
    on_stand = stand_logs(source, recordings, imu, _position_columns(source, columns))
    on_ground = [recording for recording in recordings if recording.name not in on_stand]
    of_imu, base_channels = _imu_lines(source, imu, recordings, is_fixed=not on_ground)
    logged = columns
    torques: dict[int, str] = {}
    if of_lerobot:
        section = of_lerobot
    elif is_unitrees:
        section, logged, torques = unitree.signals_section(source, files)
    else:
        section = signals_section(source, columns, base_channels, in_degrees)
        unused = set(files[0].columns) - set(columns)
        torques = torque_columns(source, [column for column in columns_in(recordings) if column not in unused])
    signals = section.lines
    if of_sensors := [*torque_lines(source, recordings, torques), *of_imu, *feet_lines(source, on_ground, is_unitrees)]:
        signals = [*(signals or [HEADER]), *of_sensors]
    if needs_motors and not source.pd and not any(line.lstrip().startswith("ctrl.") for line in signals):
        signals = [
            *(signals or ["    signals:"]),
            "      ctrl.*: ctrl.*  # the model has no actuators, so it gains motors",
        ]
    rig = rig_section(source, logged, on_stand, [recording.name for recording in on_ground])
    rig += [] if on_stand else bench.conditions_section(source, gains)
    stays_put = floating_base(source) is None or not on_ground
    has_late_speeds = stays_put and late_speeds.are_late(source, recordings, columns)
    return _whole_text(root, model, logs, source, files[0], Section(signals, section.question), rig, has_late_speeds)


def _whole_text(
    root: Path,
    model: str,
    logs: str,
    source: Source,
    first: LogFile,
    signals: Section,
    rig: Sequence[str] = (),
    has_late_speeds: bool = False,
) -> str:
    lines = [
        "# Guessed by `simtrue init`. `simtrue check` shows what it means; docs/settings.md lists every key.",
        "robots:",
        f"  {quoted(_robot_name(root, model))}:",
        f"    model: {quoted(model)}",
        f"    logs: {quoted(logs)}",
        time_line(source, first),
        *signals.lines,
        *_parameters_section(source, has_late_speeds),
        "    holdout: 0.3  # the end of each log is kept for the verdict; or a list of log patterns",
        *rig,
    ]
    text = "\n".join(lines) + "\n"
    if signals.question:
        raise Undecided(signals.question, text)
    return text


def _position_columns(source: Source, columns: list[str]) -> list[str]:
    """Of the driven joints."""
    if unitree.is_among(columns):
        return unitree.position_columns(columns)
    channels = (f"qpos.{source.model.joint(joint).name}" for joint in source.sole_actuators)
    found = (column_of(source, channel, columns) for channel in channels if channel in source.channels)
    return [column for column in found if column]


def _imu_lines(
    source: Source, imu: Imu | None, recordings: Sequence[Recording], is_fixed: bool
) -> tuple[list[str], list[str]]:
    """And the channels that need no other line. A base that `is_fixed` loses its free joint."""
    removed = free_channels(source, floating_base(source)) if is_fixed else []
    if imu is None:
        return [], removed
    if is_fixed and imu.is_on_base:
        return [comment("The IMU stands still on the stand, so it tells nothing and is left out")], removed
    lines, mapped = imu_lines(source, imu, set(columns_in(recordings)))
    return lines, [*removed, *mapped]


def _robot_name(root: Path, model: str) -> str:
    """After the model's file, or after the folder if that says nothing."""
    stem = Path(model).stem
    name = root.name if stem in _GENERIC_FILE_NAMES else stem
    return re.sub(r"[^0-9A-Za-z_]+", "_", name).strip("_") or "robot"


def _parameters_section(source: Source, has_late_speeds: bool) -> list[str]:
    """`auto`, and as comments what the user might know better."""
    names = [ParameterName(name) for name in Catalogue(source).entries]
    examples = {
        next((name for name in names if name.is_a(*wanted)), None): entry for wanted, entry in _EXAMPLES.items()
    }
    late = ["      signal.qvel.*.delay: {shared: true}  # the logged speeds trail the positions"] * has_late_speeds
    return [
        "    auto: true  # simtrue chooses what to fit; `plain` keeps to what MJCF holds",
        f"    {'' if late else '# '}parameters:  # what you list here stands, whatever is chosen",
        *late,
        *(f"    #   {quoted(str(name))}: {entry}" for name, entry in examples.items() if name),
    ]
