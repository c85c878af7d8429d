"""What every export is made of. Users' text reaches the code only as literals."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import mujoco

from simtrue.errors import InputError, listed
from simtrue.inertia import tensor
from simtrue.manifest.distribution import Distribution
from simtrue.model.catalogue.writing import assignments
from simtrue.model.channels import actuator_name
from simtrue.names import ParameterName
from simtrue.trainers import Dynamics
from simtrue.trainers.dynamics import fault_of_plain
from simtrue.trainers.export.copying import Literals, refuse_clashes, source_of
from simtrue.trainers.export.templates import template
from simtrue.trainers.gains import commanded_gains

HEADER = "# Written by `simtrue export`."

_NEW_GAINS = (int(mujoco.mjtGain.mjGAIN_PID), int(mujoco.mjtGain.mjGAIN_DCMOTOR))
_NEW_ATTRIBUTES = ("delay", "nsample", "interp", "interval", "input")
"""Not every trainer's MuJoCo can run these, or even load them."""


@dataclass(frozen=True)
class Module:
    xml: str
    code: str
    limits: list[str]
    """What the trainer cannot express, a sentence each."""


def render(
    name: str,
    dynamics: Dynamics,
    xml: str,
    limits: list[str],
    needs: Sequence[Callable[..., Any]] = (),
    tables: Mapping[str, Any] | None = None,
    **values: Any,
) -> Module:
    """`needs` are the definitions of ours that the template uses. It gets `tables`, or the layout, as Python."""
    if dynamics.why_plain:
        limits = [dynamics.why_plain, *limits]
    literals = Literals()
    tables = {"layout": dynamics.layout} if tables is None else tables
    plain = dynamics.manifest.plain
    gains = commanded_gains(dynamics.drive_catalogue.source, dynamics.manifest.parameters)
    tables = {
        **tables,
        "gains": {joint: (own.kp, own.kd) for joint, own in gains.items()},
        "law": dynamics.manifest["distribution"],
        "plain_law": plain["distribution"],
        "plain_parameters": {name: (entry["value"], *entry["range"]) for name, entry in plain.parameters.items()},
    }
    written = {key: literals.of(table) for key, table in tables.items()}
    writers = [writer.function for writer, _ in dynamics.writes.writers]
    code = template(name).render(
        header=HEADER,
        manifest=dynamics.manifest,
        has_effects=dynamics.manifest.has_effects,
        fault_of_plain=fault_of_plain(dynamics.manifest),
        writes=dynamics.writes,
        limits=limits,
        copied=source_of(
            [Distribution, tensor, assignments, *writers, *needs, *literals.needs], also_allowed={"mujoco"}
        ),
        **written,
        **values,
    )
    refuse_clashes(code)
    return Module(xml, code, limits)


def open_loops(dynamics: Dynamics) -> list[str]:
    """A sentence on the PD loops that cannot be run, if any."""
    why = "rig.pd states no kp for these, so they take torques and need a PD loop of yours"
    return [sentence(why, dynamics.open_loops)] if dynamics.open_loops else []


def plain_xml(spec: mujoco.MjSpec, trainer: str) -> str:
    """For trainers that delay commands themselves or not at all, and may have an older MuJoCo."""
    model = spec.compile()
    drives = [actuator_name(model, i) for i, gain in enumerate(model.actuator_gaintype) if int(gain) in _NEW_GAINS]
    if drives:
        raise InputError(
            f"{trainer} has no pid or dcmotor, which {listed(drives)} is. Fit it as a position servo, "
            "or export for standalone."
        )
    tree = ET.fromstring(spec.to_xml(), ET.XMLParser(target=ET.TreeBuilder(insert_comments=True)))
    for parent in (*tree.iter("actuator"), *tree.iter("sensor"), *tree.iter("default")):
        for element in parent:
            for key in _NEW_ATTRIBUTES:
                element.attrib.pop(key, None)
    return ET.tostring(tree, encoding="unicode")


def sentence(why: str, names: list[str]) -> str:
    """With every name, since the module is where users look them up."""
    return f"{why}: {', '.join(names)}."


def left_out(
    dynamics: Dynamics,
    applied: Container[str],
    reason: Callable[[str], str | None] = lambda _: None,
) -> list[str]:
    """A sentence per reason, for the parameters that an export does not apply. `reason` overrules the usual ones."""
    groups: dict[str, list[str]] = {}
    for name, entry in dynamics.manifest.parameters.items():
        if name not in applied and _matters(ParameterName(name), entry):
            groups.setdefault(reason(name) or _usual_reason(dynamics, ParameterName(name)), []).append(name)
    return [sentence(why, names) for why, names in groups.items()]


def late_sensors(dynamics: Dynamics) -> list[str]:
    """A sentence on what `plain_xml` takes from the sensors, if anything."""
    model = dynamics.catalogue.source.model
    late = [model.sensor(s).name or f"sensor {s}" for s in range(model.nsensor) if model.sensor_history[s, 0]]
    return [sentence("The delays and intervals of these sensors were removed", late)] if late else []


def _matters(name: ParameterName, entry: Mapping[str, Any]) -> bool:
    """Whether a trainer that ignores the parameter has another robot."""
    low, high = entry["range"]
    if not low == high == entry["nominal"]:
        return True
    nominal_is_lost = name.is_custom or name.prop == "delay"  # no exported model need hold these
    return nominal_is_lost and entry["nominal"] != 0


def _usual_reason(dynamics: Dynamics, name: ParameterName) -> str:
    if name.is_signal:
        return "The model holds no sensor effects, so put these on the observations"
    if name.is_custom:
        return "Custom parameters are only drawn, so apply these yourself"
    if name.kind == "actuator" and name.element in dynamics.pd:
        return "The model has plain motors, so put these in your PD loop"
    if name.prop == "delay":
        return "Commands are not delayed, so put these on the actions"
    return "These are only drawn"
