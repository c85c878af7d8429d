"""A whole commented `params.yaml`."""

from __future__ import annotations

import re
from pathlib import Path

import mujoco

from simtrue.logs import naming
from simtrue.logs.read import LogFile, find_logs
from simtrue.model.bundle import load_bundle
from simtrue.model.catalogue import Catalogue
from simtrue.model.source import Source
from simtrue.names import ParameterName
from simtrue.settings.units import TIME_UNITS
from simtrue_flows.commands.guess.signals import signals_section
from simtrue_flows.commands.guess.text import quoted

_GENERIC_FILE_NAMES = ("model", "scene", "robot")
_JOINT_PATTERNS = ("joint.*.armature", "joint.*.damping", "joint.*.frictionloss")
_CONTACT_PATTERNS = ("geom.*.friction", "geom.*.contact_time", "geom.*.contact_damping")
_MASS_PATTERN = "body.*.mass"
_SUGGESTIONS = {"actuator.*.delay": "{bounds: [0, 0.05], shared: true}", _MASS_PATTERN: "{scale_bounds: [0.5, 2]}"}
"""Written as comments, for the user to switch on."""


def load_source(root: Path, model: str) -> Source:
    return Source(load_bundle(root, model).spec().compile())


def guess_settings(root: Path, model: str, logs: str) -> str:
    source = load_source(root, model)
    first_log = next(iter(find_logs(root, logs).values()))
    columns = LogFile(first_log, first_log.name).columns
    lines = [
        "# Guessed by `simtrue init`. `simtrue check` shows what it means; docs/settings.md lists every key.",
        "robots:",
        f"  {quoted(_robot_name(root, model))}:",
        f"    model: {quoted(model)}",
        f"    logs: {quoted(logs)}",
        _time_line(columns),
        *signals_section(source, columns),
        *_parameters_section(source),
        "    holdout: 0.3  # the end of each log is kept for the verdict; or a list of log patterns",
        *_rig_section(source.model),
    ]
    return "\n".join(lines) + "\n"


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
    """Fit the joints; failing those, the contacts; failing those, the masses."""
    names = [ParameterName(name) for name in Catalogue(source).entries]

    def applies(pattern: str) -> bool:
        wanted = ParameterName(pattern)
        return any(name.is_a(wanted.kind, wanted.prop) for name in names)

    joints = [pattern for pattern in _JOINT_PATTERNS if applies(pattern)]
    contacts = [pattern for pattern in _CONTACT_PATTERNS if applies(pattern)]
    fitted = joints or contacts or [_MASS_PATTERN]
    lines = ["    parameters:  # {} fits a value within sensible bounds; * matches any name"]
    lines += [f"      {pattern}: {{}}" for pattern in fitted]
    lines += [f"      # {pattern}: {entry}" for pattern, entry in _SUGGESTIONS.items() if applies(pattern)]
    return lines


def _rig_section(model: mujoco.MjModel) -> list[str]:
    """Comments for a robot with a floating base, which may have been recorded on a stand."""
    floating_bodies = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    if len(floating_bodies) == 0 or model.nu == 0:
        return []
    base = model.body(floating_bodies[0]).name
    return [
        "    # rig:",
        f"    #   fix: [{quoted(base)}]  # if the robot was on a stand",
        '    #   pd: {"*": {kp: 20, kd: 0.5}}  # if its motors were sent position targets',
    ]
