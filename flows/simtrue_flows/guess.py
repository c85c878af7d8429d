"""A commented `params.yaml`, guessed from a model and from the names of a log's columns."""

from __future__ import annotations

import json
import re
from pathlib import Path

import mujoco

from simtrue.logs.read import LogFile, find_logs
from simtrue.model.bundle import load_bundle
from simtrue.model.catalogue import Catalogue
from simtrue.model.channels import Channel
from simtrue.model.source import Source

_WORDS = {
    "target": {"des", "desired", "cmd", "command", "ctrl", "target", "goal", "ref", "action", "setpoint", "u"},
    "force": {"tau", "torque", "effort", "force"},
    "qvel": {"dq", "qd", "qvel", "vel", "velocity", "speed", "rate", "omega"},
    "qpos": {"q", "qpos", "pos", "position", "angle", "theta", "enc", "encoder"},
}
_FILLER = {"joint", "motor", "actuator", "servo", "meas", "measured", "est", "rad", "deg", "s", "m", "nm"}
_TIMES = ("time", "timestamp", "t", "stamp", "times", "time_s", "time_ms", "time_us", "time_ns")


def guess_settings(root: Path, model: str, logs: str) -> str:
    source = Source(load_bundle(root, model).spec().compile())
    path = next(iter(find_logs(root, logs).values()))
    columns = LogFile(path, path.name).columns
    stem = root.name if Path(model).stem in ("model", "scene", "robot") else Path(model).stem
    lines = [
        "# Guessed by `simtrue init`. `simtrue check` shows what it means; docs/settings.md lists every key.",
        "robots:",
        f"  {_quoted(re.sub(r'[^0-9A-Za-z_]+', '_', stem).strip('_') or 'robot')}:",
        f"    model: {_quoted(model)}",
        f"    logs: {_quoted(logs)}",
        *_time(columns),
        *_signals(source, columns),
        "    parameters:  # {} fits a value within sensible bounds; * matches any name",
        *_parameters(source),
        "    holdout: 0.3  # the end of each log is kept for the verdict; or a list of log patterns",
    ]
    floats = source.model.jnt_bodyid[source.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    if len(floats) and source.model.nu:
        lines += [
            "    # rig:",
            f"    #   fix: [{_quoted(source.model.body(floats[0]).name)}]  # if the robot was on a stand",
        ]
        lines += ['    #   pd: {"*": {kp: 20, kd: 0.5}}  # if its motors were sent position targets']
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z_][\w.*/-]*", text) and text.lower() not in ("true", "false", "null")
    return text if plain else json.dumps(text, ensure_ascii=False)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|\d+", name.lower()))


def _time(columns: list[str]) -> list[str]:
    ranked = [c for name in _TIMES for c in columns if c.lower() == name] + [
        c for c in columns if _words(c) & set(_TIMES)
    ]
    column = ranked[0] if ranked else columns[0]
    unit = "".join(f", unit: {unit}" for unit in sorted(_words(column) & {"ms", "us", "ns"})[:1])
    return [f"    time: {{column: {_quoted(column)}{unit}}}  # integer times need a unit: s, ms, us or ns"]


def _signals(source: Source, columns: list[str]) -> list[str]:
    lines, found = [], []
    for name, channel in source.channels.items():
        if name in columns or channel.field not in ("ctrl", "qpos", "qvel") or channel.optional:
            continue
        if column := _column_for(source, channel, [c for c in columns if c not in source.channels]):
            unit = "deg/s" if channel.field == "qvel" else "deg"
            entry = f"{{column: {_quoted(column)}, unit: {unit}}}" if "deg" in _words(column) else _quoted(column)
            found.append(f"      {_quoted(name)}: {entry}")
        elif channel.field != "qvel":
            lines.append(f"      # {_quoted(name)}: COLUMN  # none was recognised" + "; required" * channel.is_command)
    header = "    signals:  # channel: column. Confirm each; a column already named as a channel needs no line"
    return [header, *found, *lines] if found or lines else []


def _column_for(source: Source, channel: Channel, columns: list[str]) -> str | None:
    """The one column whose words say the channel's role and, apart from that, just its element."""
    model, roles = source.model, set().union(*_WORDS.values())
    names = [channel.name.partition(".")[2]]
    if channel.is_command and (joint := source.driven_joint(channel.owner)) is not None:
        names.append(model.joint(joint).name)
    own = [_words(name) - _FILLER for name in names] + [set()] * (model.nv == 1)
    fitting = []
    for column in columns:
        role = next((role for role, words in _WORDS.items() if _words(column) & words), None)
        rest = _words(column) - roles - _FILLER
        if channel.is_command:
            is_servo = bool(model.actuator_biasprm[channel.owner, 1])
            right = role == "target" or (role == "force" and not is_servo)
            preferred = role == "target" and bool(_words(column) & _WORDS["qpos" if is_servo else "force"])
        else:
            right = preferred = role == channel.field
        if (right and rest in own) or (
            _words(column) == _words(names[0].rpartition(".")[2]) - {""} and "." in names[0]
        ):
            fitting.append((not preferred, column))
    best = [column for rank, column in fitting if rank == min(fitting)[0]]
    return best[0] if len(best) == 1 else None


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
