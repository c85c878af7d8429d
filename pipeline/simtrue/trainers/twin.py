"""Writing `model/twin.py`: the whole identified robot, for anyone with MuJoCo and NumPy."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import mujoco

from simtrue.job import Job
from simtrue.memory import releasing_memory
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.actuator import is_affine
from simtrue.model.exclusions import BodyPair
from simtrue.model.rig import rigged
from simtrue.model.source import Source
from simtrue.model.structure import Structure
from simtrue.names import ParameterName
from simtrue.sim.effect_kinds import catalogue_of
from simtrue.sim.effects.chain import Setting
from simtrue.sim.layout import layout_of
from simtrue.sim.twin import Build, Simulation
from simtrue.trainers.export.copying import Literals, refuse_clashes, source_of
from simtrue.trainers.export.templates import template

TWIN_FILE = "twin.py"

_ALWAYS_ADJUSTABLE = {
    "joint": ("damping", "armature", "frictionloss", "stiffness"),
    "actuator": ("kp", "kd", "strength", "delay", "lag"),
    "body": ("mass",),
}
"""These need no change to the model's structure, so a twin takes them whether they were fitted or not."""
_PERFECT_SENSOR = {"delay": 0.0, "lag": 0.0, "gain": 1.0, "bias": 0.0}


def twin_source(
    job: Job,
    values: Mapping[str, float],
    structure: Structure,
    varying: Collection[str] = (),
    contacts_off: Sequence[BodyPair] = (),
) -> str:
    """`varying` are the parameters that only `conditions` give a value."""
    rig = job.settings.rig
    literals = Literals()
    off_rig = literals.of(_build(job, rigged(job.bundle, rig.off_stand), values, structure, varying))
    on_rig = "OFF_RIG"
    if rig.fix or rig.contacts == "none" or contacts_off:
        on_rig = literals.of(_build(job, rigged(job.bundle, rig, contacts_off), values, structure, varying))
    plugins = job.settings.plugins
    code = template("twin").render(
        robot=job.name,
        values={str(name): float(value) for name, value in values.items()},
        not_run=[reference for reference in (plugins.controller, plugins.transform) if reference],
        baked=list(job.editors),
        off_rig=off_rig,
        on_rig=on_rig,
        copied=source_of([Simulation, *literals.needs], also_allowed={"mujoco"}),
    )
    refuse_clashes(code)
    return code


@releasing_memory()
def _build(
    job: Job,
    model: tuple[mujoco.MjSpec, Source],
    values: Mapping[str, float],
    structure: Structure,
    varying: Collection[str],
) -> Build:
    spec, source = model
    catalogue = catalogue_of(source)
    listed = {name: catalogue.entries[name].about.nominal for name in varying if name in catalogue.entries}
    listed |= {name: value for name, value in values.items() if name in catalogue.entries}
    names = list(dict.fromkeys([*listed, *_adjustable(catalogue)]))

    with_plain_motors = catalogue_of(Source(source.model))
    in_model = [name for name in names if not ParameterName(name).is_a("actuator", "delay", "lag")]
    for name, plugin in job.editors.items():
        plugin.load()(spec, values[name])
    structure.write_into(spec)
    with_plain_motors.prepare(spec, [name for name in in_model if name in listed])
    edited = spec.compile()

    layout = layout_of(catalogue, listed, structure.residuals, edited)
    unstated = {name: value for name, value in listed.items() if name not in values}
    if layout.off_joint:
        layout = layout._replace(off_joint=layout.off_joint._replace(defaults=unstated | layout.off_joint.defaults))
    if layout.wiring:
        layout = layout._replace(wiring=layout.wiring._replace(defaults=unstated | layout.wiring.defaults))
    return Build(spec.to_xml(), list(with_plain_motors.writers(in_model)), layout, _readings(source, values), names)


def _adjustable(catalogue: Catalogue) -> list[str]:
    model = catalogue.source.model
    return [
        name
        for name, entry in catalogue.entries.items()
        if entry.prop in _ALWAYS_ADJUSTABLE.get(entry.kind.name, ())
        and not entry.about.by_name
        and (entry.kind.name != "actuator" or is_affine(model, entry.id))
    ]


def _readings(source: Source, values: Mapping[str, float]) -> dict[str, list[Setting]]:
    model = source.model
    by_place = {(channel.field, channel.index): name for name, channel in source.channels.items()}
    places = [*(("qpos", k) for k in range(model.nq)), *(("qvel", k) for k in range(model.nv))]
    readings: dict[str, list[Setting]] = {}
    for prop, perfect in _PERFECT_SENSOR.items():
        names = (ParameterName.of("signal", by_place.get(place, ""), prop) for place in places)
        readings[prop] = [name if name in values else perfect for name in names]
    is_perfect = not any(isinstance(setting, str) for row in readings.values() for setting in row)
    return {} if is_perfect else readings
