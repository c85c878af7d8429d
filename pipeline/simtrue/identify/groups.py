"""Parts of a robot that cannot affect each other, such as the legs on a stand. One rollout probes them all."""

from __future__ import annotations

from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.identify.setup import Setup
from simtrue.identify.states import StateSpace
from simtrue.model.catalogue.actuator import Actuator
from simtrue.model.catalogue.joint import Tendon
from simtrue.model.channels import Channel


@dataclass(frozen=True)
class Group:
    channels: Array
    coordinates: Array
    states: Array


@dataclass(frozen=True)
class Probes:
    groups: list[Group]
    rollout_of: Array
    """For each coordinate, the perturbed rollout that it rides in; -1 if no measured channel can show it."""


def probes(setup: Setup, states: StateSpace) -> Probes:
    model = setup.source.model
    label = _labels(setup)
    everything = set(label[label >= 0])

    def touched(bodies: list[int] | None) -> set[int]:
        return everything if bodies is None else set(label[bodies]) - {-1}

    shown = [min(touched(_channel_bodies(setup, channel)) or everything) for channel in setup.channels]
    reach = []
    for coordinate in setup.space.coordinates:
        parts: set[int] = set()
        for entry in (setup.catalogue.entries.get(name) for name in coordinate.moves):
            if entry and entry.kind.name == "signal":
                parts.add(shown[setup.aligned.channels.index(entry.element)])
            else:
                parts |= touched(entry.kind.bodies(setup.source, entry.id) if entry else None)
        reach.append(parts & set(shown))
    rollout_of, busy = np.full(len(reach), -1), list[set[int]]()
    for j in sorted(range(len(reach)), key=lambda j: -len(reach[j])):
        if reach[j]:
            rollout_of[j] = next((k for k, taken in enumerate(busy) if not taken & reach[j]), len(busy))
            busy += [set()] * int(rollout_of[j] == len(busy))
            busy[rollout_of[j]] |= reach[j]
    owners = np.repeat(np.arange(model.nactuator), setup.plant.model.actuator_actnum)[states.acts]
    acts = [min(touched(Actuator().bodies(setup.source, i)) or everything) for i in owners]
    part_of_state = np.concatenate([label[model.dof_bodyid], label[model.dof_bodyid], acts])
    groups = [
        Group(
            np.flatnonzero(np.array(shown) == part),
            np.flatnonzero([part in parts for parts in reach]),
            np.flatnonzero(part_of_state == part),
        )
        for part in sorted(set(shown))
    ]
    return Probes(groups, rollout_of)


def _labels(setup: Setup) -> Array:
    """Each body's part; -1 for a body that is welded to the world."""
    source = setup.source
    model = source.model
    label = np.array(model.body_treeid)
    opaque = setup.controller or setup.transform or len(setup.plants) > 1 or model.nflex or model.nplugin
    links: list[list[int] | None] = [None] if opaque else []
    links += [Tendon().bodies(source, t) for t in range(model.ntendon)]
    links += [Actuator().bodies(source, i) for i in range(model.nactuator)]
    links += [_channel_bodies(setup, channel) for channel in setup.channels]
    links += [_equality_bodies(model, e) for e in range(model.neq)]
    links += [list(bodies) for bodies in setup.plant.touching()]
    for bodies in links:
        if len(parts := set((label if bodies is None else label[bodies]).tolist()) - {-1}) > 1:
            label[np.isin(label, list(parts))] = min(parts)
    return label


def _equality_bodies(model: mujoco.MjModel, e: int) -> list[int] | None:
    ends = [int(end) for end in (model.eq_obj1id[e], model.eq_obj2id[e]) if end >= 0]
    if model.eq_type[e] == mujoco.mjtEq.mjEQ_JOINT:
        return [int(model.jnt_bodyid[joint]) for joint in ends]
    return ends if model.eq_objtype[e] == mujoco.mjtObj.mjOBJ_BODY else None


def _channel_bodies(setup: Setup, channel: Channel) -> list[int] | None:
    model = setup.source.model
    if channel.field == "actuator_force":
        return Actuator().bodies(setup.source, channel.owner)
    if channel.field != "sensordata":
        return [int(model.jnt_bodyid[channel.owner])]
    kind, target = int(model.sensor_objtype[channel.owner]), int(model.sensor_objid[channel.owner])
    sees_afar = (
        model.sensor_reftype[channel.owner] or model.sensor_type[channel.owner] == mujoco.mjtSensor.mjSENS_RANGEFINDER
    )
    if kind == mujoco.mjtObj.mjOBJ_ACTUATOR:
        return Actuator().bodies(setup.source, target)
    owner = {int(mujoco.mjtObj.mjOBJ_JOINT): model.jnt_bodyid, int(mujoco.mjtObj.mjOBJ_SITE): model.site_bodyid}.get(
        kind
    )
    return None if owner is None or sees_afar or not model.body_weldid[owner[target]] else [int(owner[target])]
