"""Under feedback, the filter's own forces are the random ones that stand for what the model lacks.

The filter sized them by single steps. A trainer meets them over whole motions, so each is then scaled until the band of
the channels that it moves has the coverage that is asked for. The parameters are not widened: a replay misses the robot
by forces that the controller answered, and no other inertia would have followed it better.
"""

from __future__ import annotations

from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.model.parameters import resolve
from simtrue.model.structure import FilterNoise
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.owners import channels_of
from simtrue.ranges.folds import CrossValidatedBands
from simtrue.ranges.torques import CORRECTIONS, TIMES, size_factors
from simtrue.ranges.widening import Mix

_HELD = 0.75
"""The share of a force's channels whose bands it must fill. The very worst one is often so by chance."""
_TURNING_UNITS = ("rad", "rad/s")
_OF_A_FREE_BODY = {"disturbance": [0, 1, 2], "disturbance_torque": [3, 4], "disturbance_torque_z": [5]}


@dataclass(frozen=True)
class _Force:
    name: ParameterName
    size: float
    time: float
    channels: Array
    """(channel,): whether it is one that this force moves most."""
    bounds: tuple[float, float] = (0.0, np.inf)


def calibrated(bands: CrossValidatedBands, noise: FilterNoise, target: float, with_forces: bool) -> Mix:
    """With no widening."""
    forces = _forces(bands.experiment, noise)
    none = np.zeros(len(bands.experiment.space))
    without = bands.band(0.0)
    if not with_forces or not forces or without.coverage >= target:
        return Mix(0.0, none, without)

    def torques(sizes: Array) -> dict[str, float]:
        times = {str(force.name.sibling("disturbance_time")): force.time for force in forces}
        return {str(force.name): size for force, size in zip(forces, sizes.tolist(), strict=True)} | times

    least, most = np.transpose([force.bounds for force in forces])
    sizes = np.clip([force.size for force in forces], least, most)
    band = bands.band(0.0, torques(sizes))
    for _ in range(CORRECTIONS):
        factors = size_factors(without, band, target)
        by_force = (factors[force.channels & np.isfinite(factors)] for force in forces)
        sizes = np.clip(sizes * [np.quantile(own, _HELD) if len(own) else 1.0 for own in by_force], least, most)
        band = bands.band(0.0, torques(sizes))
    return Mix(0.0, none, band, torques(sizes))


def _forces(experiment: Experiment, noise: FilterNoise) -> list[_Force]:
    """Those that the catalogue has, and the settings do not state.

    A white force of the size w over each interval h moves a robot like one with the time τ and the variance w² h / 2τ.
    """
    model = experiment.source.model
    stated = resolve(experiment.job.settings, experiment.catalogue)
    turns = np.isin([channel.unit for channel in experiment.outputs.channels], _TURNING_UNITS)
    forces = []
    for joint in range(model.njnt):
        dofs = np.arange(model.nv)[experiment.source.dofs(joint)]
        owner = ParameterName.of("joint", model.joint(joint).name, "disturbance")
        parts = {"disturbance": [0]}
        if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
            owner = ParameterName.of("body", model.body(model.jnt_bodyid[joint]).name, "disturbance")
            parts = _OF_A_FREE_BODY
        time = float(np.clip(np.median(np.take(noise.time, dofs)), *TIMES))
        if (known := stated.get(owner.sibling("disturbance_time"))) and not known.entry.fitted:
            time = known.known_value
        variances = np.square(noise.force) + np.square(noise.white_force) * noise.interval / (2 * time)

        for prop, own in parts.items():
            name = owner.sibling(prop)
            if name not in experiment.catalogue.entries or (name in stated and not stated[name].entry.fitted):
                continue
            channels = channels_of(experiment, [joint]) & (len(parts) == 1 or turns == (prop != "disturbance"))
            bounds = (name in stated and stated[name].stated_bounds) or (0.0, np.inf)
            forces.append(_Force(name, float(np.sqrt(variances[dofs[own]].mean())), time, channels, bounds))
    return forces
