"""A commented `params.yaml`, guessed from a model and from the names of a log's columns."""

from __future__ import annotations

import json
import re
from pathlib import Path

import mujoco

from simtrue.logs import naming
from simtrue.logs.read import LogFile, find_logs
from simtrue.logs.signals import PREFIXES
from simtrue.model.bundle import load_bundle
from simtrue.model.catalogue import Catalogue
from simtrue.model.channels import Channel
from simtrue.model.source import Source
from simtrue.settings.units import SIGNAL_UNITS, TIME_UNITS

_FILLER = {"joint", "motor", "actuator", "servo", "meas", "measured", "est", "state", "states", "actual", "feedback"}
_DERIVED = {"error", "output", "accelerations", "filt", "filtered"}


def guess_settings(root: Path, model: str, logs: str) -> str:
    source = Source(load_bundle(root, model).spec().compile())
    path = next(iter(find_logs(root, logs).values()))
    columns = LogFile(path, path.name).columns
    stem = root.name if Path(model).stem in ("model", "scene", "robot") else Path(model).stem
    lines = [
        "# Guessed by `simtrue init`. `simtrue check` shows what it means; docs/settings.md lists every key.",
        "robots:",
        f"  {quoted(re.sub(r'[^0-9A-Za-z_]+', '_', stem).strip('_') or 'robot')}:",
        f"    model: {quoted(model)}",
        f"    logs: {quoted(logs)}",
        *_time(columns),
        *signals(source, columns),
        "    parameters:  # {} fits a value within sensible bounds; * matches any name",
        *_parameters(source),
        "    holdout: 0.3  # the end of each log is kept for the verdict; or a list of log patterns",
    ]
    floats = source.model.jnt_bodyid[source.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    if len(floats) and source.model.nu:
        lines += [
            "    # rig:",
            f"    #   fix: [{quoted(source.model.body(floats[0]).name)}]  # if the robot was on a stand",
        ]
        lines += ['    #   pd: {"*": {kp: 20, kd: 0.5}}  # if its motors were sent position targets']
    return "\n".join(lines) + "\n"


def quoted(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z_][\w.*/-]*", text) and text.lower() not in ("true", "false", "null")
    return text if plain else json.dumps(text, ensure_ascii=False)


def _time(columns: list[str]) -> list[str]:
    column = naming.time_column(columns) or columns[0]
    unit = f", unit: {found}" if (found := naming.split_unit(column)[1]) in TIME_UNITS else ""
    return [f"    time: {{column: {quoted(column)}{unit}}}  # integer times need a unit: s, ms, us or ns"]


def _line(channel: str, column: str) -> str:
    unit = naming.split_unit(column)[1]
    entry = f"{{column: {quoted(column)}, unit: {unit}}}" if SIGNAL_UNITS.get(unit or "", 1) != 1 else quoted(column)
    return f"{quoted(channel)}: {entry}"


def signals(source: Source, columns: list[str]) -> list[str]:
    """The `signals` section, for the channels that no column is named after."""
    found, absent = [], []
    spare = [column for column in columns if column not in source.channels and not naming.words(column) & _DERIVED]
    for name, channel in source.channels.items():
        if name in columns or channel.field not in ("ctrl", "qpos", "qvel") or channel.optional:
            continue
        if column := _column_for(source, channel, spare):
            found.append(f"      {_line(name, column)}")
        elif channel.is_command and (column := _by_place(source, channel, spare)):
            found.append(f"      {_line(name, column)}  # by its place alone: confirm the order")
        elif channel.field != "qvel":
            absent.append(f"      # {quoted(name)}: COLUMN  # none was recognised" + "; required" * channel.is_command)
    header = "    signals:  # channel: column. Confirm each; a column already named as a channel needs no line"
    return [header, *found, *absent] if found or absent else []


def signals_without_model(columns: list[str]) -> list[str]:
    """Lines for the columns whose names say what they hold; the user supplies the model's names."""
    lines = []
    for column in columns:
        if (roles := naming.roles(column)) and not column.startswith(PREFIXES) and not naming.words(column) & _DERIVED:
            kind = {"target": "ctrl", "force": "force"}.get(roles[0], roles[0])
            last = naming.split_unit(column)[0].removesuffix(".pos").rpartition(".")[2]
            element = (
                last if "." in column and not naming.roles(last) else "JOINT" if kind.startswith("q") else "ACTUATOR"
            )
            lines.append(f"      {'# ' * (kind == 'force' or element.isupper())}{_line(f'{kind}.{element}', column)}")
    if not lines and not any(column.startswith(PREFIXES) for column in columns):
        lines = ["      # ctrl.ACTUATOR: COLUMN", "      # qpos.JOINT: COLUMN"]
    return (
        ["    signals:  # use your model's names; `simtrue init` guesses them from it", *lines[:120]] if lines else []
    )


def _column_for(source: Source, channel: Channel, columns: list[str]) -> str | None:
    """The one column whose name says the channel's role and, apart from that, just its element."""
    model, names = source.model, [channel.name.partition(".")[2]]
    if channel.is_command and (joint := source.driven_joint(channel.owner)) is not None:
        names.append(model.joint(joint).name)
    own = [naming.words(name) - _FILLER - naming.ROLE_WORDS for name in names] + [set()] * (model.nv == 1)
    is_servo, fitting = channel.is_command and source.servo_joint(channel.owner) is not None, []
    for column in columns:
        stem = naming.split_unit(column)[0]
        element = next((name for name in names if f".{name}." in f".{stem}."), None)
        roles = naming.roles(".".join(f".{stem}.".rsplit(f".{element}.", 1)) if element else stem)
        rank = 0 if roles[:1] == [channel.field] else None
        if channel.is_command and roles[:1] == ["target"]:
            rank = 0 if ("qpos" if is_servo else "force") in roles else 1 if len(roles) == 1 else None
        elif channel.is_command and roles[:1] == ["force"] and not is_servo:
            rank = 2
        if rank is not None and (element or naming.words(stem) - naming.ROLE_WORDS - _FILLER in own):
            fitting.append((rank, column))
        elif not channel.is_command and "." in names[0] and stem == names[0].rpartition(".")[2]:  # x, qw, vx, …
            fitting.append((1, column))
    best = [column for rank, column in fitting if rank == min(fitting)[0]]
    return best[0] if len(best) == 1 else None


def _by_place(source: Source, channel: Channel, columns: list[str]) -> str | None:
    """From a bare array of commands that has one entry per actuator."""
    numbered = [c for c in columns if naming.roles(c)[:1] == ["target"] and c.rpartition(".")[2].isdecimal()]
    stems = {column.rpartition(".")[0] for column in numbered}
    return f"{stems.pop()}.{channel.index}" if len(stems) == 1 and len(numbered) == source.model.nu else None


def _parameters(source: Source) -> list[str]:
    names = list(Catalogue(source).entries)

    def has(kind: str, prop: str) -> bool:
        return any(name.startswith(f"{kind}.") and name.endswith(f".{prop}") for name in names)

    active = [f"joint.*.{prop}" for prop in ("armature", "damping", "frictionloss") if has("joint", prop)]
    active = active or [
        f"geom.*.{prop}" for prop in ("friction", "contact_time", "contact_damping") if has("geom", prop)
    ]
    lines = [f"      {pattern}: {{}}" for pattern in active or ["body.*.mass"]]
    more = {("actuator", "delay"): "{bounds: [0, 0.05], shared: true}", ("body", "mass"): "{scale_bounds: [0.5, 2]}"}
    return lines + [f"      # {kind}.*.{prop}: {entry}" for (kind, prop), entry in more.items() if has(kind, prop)]
