"""What every export is made of. Users' text reaches the code only as literals."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

import jinja2
import mujoco

from simtrue.errors import InputError, listed
from simtrue.model.catalogue.writing import assignments
from simtrue.model.channels import actuator_name
from simtrue.trainers import Dynamics
from simtrue.trainers.export.copying import source_of

HEADER = "# Written by `simtrue export`."


@dataclass(frozen=True)
class Module:
    xml: str
    code: str
    limits: list[str]
    """What the trainer cannot express, a sentence each."""


def render(template: str, dynamics: Dynamics, xml: str, limits: list[str], **values: Any) -> Module:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["py"] = repr
    writers = [writer.function for writer, _ in dynamics.writes.writers]
    code = environment.get_template(f"{template}.py.jinja").render(
        header=HEADER,
        manifest=dynamics.manifest,
        writes=dynamics.writes,
        limits=limits,
        copied=source_of([assignments, *writers]),
        **values,
    )
    return Module(xml, code, limits)


def plain_xml(spec: mujoco.MjSpec, trainer: str) -> str:
    """For trainers that delay commands themselves or not at all, and may have an older MuJoCo."""
    model = spec.compile()
    modern = (int(mujoco.mjtGain.mjGAIN_PID), int(mujoco.mjtGain.mjGAIN_DCMOTOR))
    if drives := [actuator_name(model, i) for i in range(model.nactuator) if int(model.actuator_gaintype[i]) in modern]:
        raise InputError(
            f"{trainer} has no pid or dcmotor, which {listed(drives)} is. Fit it as a position servo, "
            "or export for standalone."
        )
    tree = ET.fromstring(spec.to_xml(), ET.XMLParser(target=ET.TreeBuilder(insert_comments=True)))
    for parent in (*tree.iter("actuator"), *tree.iter("sensor"), *tree.iter("default")):
        for element in parent:
            for key in ("delay", "nsample", "interp", "interval", "input"):
                element.attrib.pop(key, None)
    return ET.tostring(tree, encoding="unicode")


def sentence(why: str, names: list[str]) -> str:
    """With every name, since the module is where users look them up."""
    return f"{why}: {', '.join(names)}."


def left_out(
    dynamics: Dynamics, applied: Container[str], reason: Callable[[str], str | None] = lambda _: None
) -> list[str]:
    """A sentence per reason, for the parameters that an export does not apply. `reason` overrules the usual ones."""
    groups: dict[str, list[str]] = {}
    for name, entry in dynamics.manifest.parameters.items():
        idle = (
            entry["range"] == [entry["nominal"]] * 2 and not name.startswith("custom.") and not name.endswith(".delay")
        )
        if name not in applied and not idle and any(entry["range"]) | bool(entry["nominal"]):
            groups.setdefault(reason(name) or _usual_reason(dynamics, name), []).append(name)
    return [sentence(why, names) for why, names in groups.items()]


def late_sensors(dynamics: Dynamics) -> list[str]:
    """A sentence on what `plain_xml` takes from the sensors, if anything."""
    model = dynamics.catalogue.source.model
    late = [model.sensor(s).name or f"sensor {s}" for s in range(model.nsensor) if model.sensor_history[s, 0]]
    return [sentence("The delays and intervals of these sensors were removed", late)] * bool(late)


def _usual_reason(dynamics: Dynamics, name: str) -> str:
    kind, _, rest = name.partition(".")
    if kind == "signal":
        return "The model holds no sensor effects, so put these on the observations"
    if kind == "custom":
        return "Custom parameters are only drawn, so apply these yourself"
    if kind == "actuator" and rest.rpartition(".")[0] in dynamics.pd:
        return "The model has plain motors, so put these in your PD loop"
    return (
        "Commands are not delayed, so put these on the actions" if name.endswith(".delay") else "These are only drawn"
    )
