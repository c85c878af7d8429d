"""The Jacobian's sparsity pattern, and a colouring of its columns.

A robot may fall into subsystems that cannot affect each other, such as the legs on a stand. Coordinates that reach
no subsystem in common get one colour, and one perturbed rollout then gives all their columns.
"""

from __future__ import annotations

from itertools import compress

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.model.catalogue.actuator import Actuator
from simtrue.model.catalogue.joint import Tendon
from simtrue.model.channels import Channel
from simtrue.model.source import Source
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors.base import Sparsity, Subsystem
from simtrue.problem.predictors.rollout.states import StateSpace
from simtrue.sim.effects.residual import WEIGHTS

Bodies = list[int] | None
"""None stands for any of them."""
_WORLD = -1
"""The label of the bodies that are welded to the world."""


def sparsity_of(experiment: Experiment, states: StateSpace) -> Sparsity:
    source = experiment.source
    model = source.model
    labels = _subsystem_labels(experiment)
    every_label = set(labels[labels >= 0])

    def labels_of(bodies: Bodies) -> set[int]:
        return every_label if bodies is None else set(labels[bodies]) - {_WORLD}

    def label_of(bodies: Bodies) -> int:
        return min(labels_of(bodies) or every_label)

    channel_labels = [label_of(_channel_bodies(source, channel)) for channel in experiment.outputs.channels]
    reaches = []
    for coordinate in experiment.space.coordinates:
        reach: set[int] = set()
        for name in map(ParameterName, coordinate.moves):
            entry = experiment.catalogue.entries.get(name)
            if name.is_signal:
                reach |= set(compress(channel_labels, np.equal(experiment.aligned.channels, name.element)))
            elif name.is_a("joint", *WEIGHTS):
                reach |= labels_of([int(model.joint(name.element).bodyid[0])])
            else:
                reach |= labels_of(entry.kind.bodies(source, entry.id) if entry else None)
        reaches.append(reach & set(channel_labels))

    actuators = np.repeat(np.arange(model.nactuator), experiment.plant.model.actuator_actnum)[states.acts]
    act_labels = [label_of(Actuator().bodies(source, i)) for i in actuators]
    dof_labels = labels[model.dof_bodyid]
    state_labels = np.concatenate([dof_labels, dof_labels, act_labels, labels[model.jnt_bodyid[states.hidden_joints]]])
    subsystems = [
        Subsystem(
            channels=np.flatnonzero(np.array(channel_labels) == label),
            coordinates=np.flatnonzero([label in reach for reach in reaches]),
            states=np.flatnonzero(state_labels == label),
        )
        for label in sorted(set(channel_labels))
    ]
    return Sparsity(subsystems, _greedy_colouring(reaches))


def _greedy_colouring(reaches: list[set[int]]) -> Array:
    """The columns that reach most come first, and each takes the first colour that is free in all its subsystems."""
    colours = np.full(len(reaches), -1)
    taken: list[set[int]] = []
    for j in sorted(range(len(reaches)), key=lambda j: -len(reaches[j])):
        if not reaches[j]:
            continue
        colour = next((k for k, labels in enumerate(taken) if labels.isdisjoint(reaches[j])), len(taken))
        if colour == len(taken):
            taken.append(set())
        taken[colour] |= reaches[j]
        colours[j] = colour
    return colours


def _subsystem_labels(experiment: Experiment) -> Array:
    """Each body's subsystem: its kinematic tree, joined with all that anything couples it to."""
    source = experiment.source
    model = source.model
    couplings: list[Bodies] = []
    has_user_code = experiment.plants.controller or experiment.outputs.transform
    if has_user_code or len(experiment.plants.by_file) > 1 or model.nflex or model.nplugin:
        couplings.append(None)
    couplings += [Tendon().bodies(source, i) for i in range(model.ntendon)]
    couplings += [Actuator().bodies(source, i) for i in range(model.nactuator)]
    couplings += [_channel_bodies(source, channel) for channel in experiment.outputs.channels]
    couplings += [_equality_bodies(model, i) for i in range(model.neq)]
    couplings += [list(bodies) for bodies in experiment.plant.contact_pairs]

    labels = np.array(model.body_treeid)
    for bodies in couplings:
        coupled = set((labels if bodies is None else labels[bodies]).tolist()) - {_WORLD}
        if len(coupled) > 1:
            labels[np.isin(labels, list(coupled))] = min(coupled)
    return labels


def _equality_bodies(model: mujoco.MjModel, i: int) -> Bodies:
    ends = [int(end) for end in (model.eq_obj1id[i], model.eq_obj2id[i]) if end >= 0]
    if model.eq_type[i] == mujoco.mjtEq.mjEQ_JOINT:
        return [int(model.jnt_bodyid[joint]) for joint in ends]
    return ends if model.eq_objtype[i] == mujoco.mjtObj.mjOBJ_BODY else None


def _channel_bodies(source: Source, channel: Channel) -> Bodies:
    if channel.field == "actuator_force":
        return Actuator().bodies(source, channel.owner)
    if channel.field == "sensordata":
        return _sensor_bodies(source, channel.owner)
    return [int(source.model.jnt_bodyid[channel.owner])]


def _sensor_bodies(source: Source, i: int) -> Bodies:
    model = source.model
    kind = model.sensor_objtype[i]
    target = int(model.sensor_objid[i])
    if kind == mujoco.mjtObj.mjOBJ_ACTUATOR:
        return Actuator().bodies(source, target)
    if model.sensor_reftype[i] or model.sensor_type[i] == mujoco.mjtSensor.mjSENS_RANGEFINDER:
        return None  # it sees other bodies than its own
    if kind == mujoco.mjtObj.mjOBJ_JOINT:
        body = int(model.jnt_bodyid[target])
    elif kind == mujoco.mjtObj.mjOBJ_SITE:
        body = int(model.site_bodyid[target])
    else:
        return None
    return [body] if model.body_weldid[body] else None
