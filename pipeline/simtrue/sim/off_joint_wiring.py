"""How the effects of free bodies, and of actuators on a site or a tendon, attach to a model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from simtrue.arrays import Array
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.body import COM
from simtrue.model.catalogue.fields import element_of
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.model.transmissions import carrier, full_command, joint_gears, thrust_in
from simtrue.names import ParameterName
from simtrue.sim.drives import PASSIVE, Wiring
from simtrue.sim.effects.base import NO_LIMIT
from simtrue.sim.effects.chain import Link, Setting
from simtrue.sim.motors import law_settings
from simtrue.sim.off_joint import OffJointWiring
from simtrue.sim.wiring import Facts, Named, Settings, listed_effects

_AFTER_THE_LAG = {"least_command": -NO_LIMIT, "most_command": NO_LIMIT, "lag": 0.0}


def _nominal_voltage(source: Source, i: int) -> Named:
    return str(ParameterName.of("actuator", actuator_name(source.model, i), "nominal_voltage")), source.voltage


def _centre_of_mass(axis: int) -> Callable[[Source, int], Named]:
    return lambda source, body: (
        str(ParameterName.of("body", source.model.body(body).name, COM[axis])),
        float(source.model.body_ipos[body, axis]),
    )


ACTUATOR_FACTS: Facts = {"full_command": full_command, "nominal_voltage": _nominal_voltage}
BODY_FACTS: Facts = {prop: _centre_of_mass(axis) for axis, prop in enumerate(COM)}


def wire_off_joint(catalogue: Catalogue, names: Collection[str]) -> OffJointWiring | None:
    """None if there is nothing to run."""
    source = catalogue.source
    model = source.model
    listed = listed_effects(catalogue, names, on_joints=False)
    if not listed:
        return None
    of_bodies = {effect: by_id for effect, by_id in listed.items() if effect.kind == "body"}
    of_actuators = {effect: by_id for effect, by_id in listed.items() if effect.kind == "actuator"}
    actuators = sorted({i for by_id in of_actuators.values() for i in by_id})
    reacting = [i for by_id in of_actuators.values() for i, props in by_id.items() if "rotor_inertia" in props]

    settings = Settings(source)
    links = [settings.link(effect, by_id, actuators, ACTUATOR_FACTS) for effect, by_id in of_actuators.items()]
    drives = _drives(settings, actuators, [link for link in links if not link.effect.needs_rotor])
    carriers = {i: body for i in (actuators if drives else reacting) if (body := carrier(source, i)) is not None}
    bodies = sorted({*(body for by_id in of_bodies.values() for body in by_id), *carriers.values()})
    joints = sorted({joint for i in actuators for joint in joint_gears(source, i)})
    moments, axes = _moments_and_axes(source, actuators, carriers, bodies, joints)
    return OffJointWiring(
        actuators=[element_of(model, "actuator", i) for i in actuators],
        controls=[int(model.actuator_ctrladr[i]) for i in actuators],
        rotor_links=[link for link in links if link.effect.needs_rotor],
        drives=drives,
        moments=moments.tolist(),
        axes=(axes * np.isin(actuators, reacting)[:, None]).tolist(),
        joints=[element_of(model, "joint", joint) for joint in joints],
        bodies=[element_of(model, "body", body) for body in bodies],
        body_links=[settings.link(effect, by_id, bodies, BODY_FACTS) for effect, by_id in of_bodies.items()],
        defaults=settings.defaults,
    )


def _drives(settings: Settings, actuators: list[int], links: list[Link]) -> Wiring | None:
    """Each actuator stands for a joint that has no friction or inertia, and on which it acts with a gear of 1."""
    if not links:
        return None
    motors: list[Mapping[str, Setting | Named]] = []
    for i in actuators:
        constants, named = law_settings(settings.source, i, at_joint=False)
        motors.append({**constants, **named, **_AFTER_THE_LAG, **dict.fromkeys(PASSIVE, 0.0)})
    return Wiring(actuators, list(range(len(actuators))), settings.columns(motors), links, settings.defaults)


def _moments_and_axes(
    source: Source, actuators: Sequence[int], carriers: Mapping[int, int], bodies: list[int], joints: list[int]
) -> tuple[Array, Array]:
    """As `OffJointWiring` has them. A rotor's axis is that of its gear's torque."""
    on_bodies = np.zeros((len(actuators), 6, len(bodies)))
    on_joints = np.zeros((len(actuators), len(joints)))
    axes = np.zeros(on_bodies.shape)
    for row, i in enumerate(actuators):
        for joint, gear in joint_gears(source, i).items():
            on_joints[row, joints.index(joint)] = gear
        if i in carriers:
            position, force, torque = thrust_in(source, i, carriers[i])
            column = bodies.index(carriers[i])
            on_bodies[row, :, column] = [*force, *(np.cross(position, force) + torque)]
            axes[row, 3:, column] = torque / (np.linalg.norm(torque) or 1.0)
    flat = (len(actuators), 6 * len(bodies))
    return np.hstack([on_bodies.reshape(flat), on_joints]), axes.reshape(flat)
