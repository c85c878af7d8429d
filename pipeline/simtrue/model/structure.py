"""What a fit chooses about the model, apart from its parameters' values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import mujoco

HARD_STEPS = 2
"""The shortest time constant that MuJoCo allows a constraint, in timesteps."""
_FEWEST_ITERATIONS = 20
"""Newton's method mostly needs under five, but over ten when many joints stick or feet land in one step."""
_LOOSEST_TOLERANCE = 1e-6
"""Finite differences are about that long."""


@dataclass(frozen=True)
class Residual:
    """One joint's learned torque. `sim.effects.residual` has the law."""

    low: float
    high: float
    speed: float
    limit: float
    weights: tuple[float, ...]


@dataclass(frozen=True)
class Pool:
    """What like joints say of one of them: a Gaussian prior."""

    mean: float
    sigma: float
    stands_apart: bool = False
    """Then the others say nothing of it."""
    least: float | None = None
    """If they all have some of it, as of an armature: the least that this one can have."""


@dataclass(frozen=True, eq=False)
class FilterNoise:
    """What a Kalman filter assumes of a robot under feedback. Each size is a standard deviation."""

    interval: float
    """Seconds between two updates."""
    force: tuple[float, ...]
    time: tuple[float, ...]
    """For each degree of freedom, these two are a Gauss-Markov force's size and time constant."""
    white_force: tuple[float, ...]
    """Likewise, of a force that is drawn anew for each interval."""
    sensor: dict[str, float]
    """By channel, of one sample."""
    values: dict[str, float]
    """The parameters at which the plant is linearized, so that the filter's gains stay as they are during a fit."""
    drift: dict[str, float] = field(default_factory=dict)
    drift_time: dict[str, float] = field(default_factory=dict)
    """For some channels, these two are the size and the time constant of a Gauss-Markov error in the reading."""
    step: float = 0.0
    """A longer physics step than the model's, for a filter that need only be rough."""
    may_be_coloured: bool = True
    """Whether to discount what the innovations' past predicts of them. That also hides a lasting change."""


@dataclass(frozen=True)
class Structure:
    sticks: bool = False
    """Whether dry friction holds a joint still. MuJoCo's default lets it creep."""
    plain: bool = False
    """Whether the effects that MJCF cannot hold are switched off."""
    residuals: dict[str, Residual] = field(default_factory=dict)
    """By joint."""
    pools: dict[str, Pool] = field(default_factory=dict)
    """By parameter."""
    dispersion: float = 1.0
    """By how many times the data is worth less than its noise model says. The cost is divided by it."""
    sound_solver: bool = True
    """Whether MuJoCo's defaults take the place of the model's `loose_settings`."""

    chatters: bool = False
    """Whether the simulation is so erratic on a small scale that only long finite differences show its slope."""
    filter: FilterNoise | None = None
    """If the commands answer to the motion, and so cannot be replayed."""
    span: float | None = None
    """If inverse dynamics is the predictor: the seconds of positions behind each acceleration."""

    def write_into(self, spec: mujoco.MjSpec) -> None:
        if self.sticks:
            make_friction_stick(spec)
        for name in loose_settings(spec.option) if self.sound_solver else ():
            setattr(spec.option, name, getattr(mujoco.MjOption(), name))

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> Structure:
        chosen = manifest["structure"]
        residuals = {}
        for joint, residual in chosen["residuals"].items():
            residuals[joint] = Residual(**(residual | {"weights": tuple(residual["weights"])}))
        sticks = chosen["friction"] == "sticks"
        return cls(sticks=sticks, residuals=residuals, sound_solver=chosen["solver"] == "sound")


def loose_settings(option: Any) -> dict[str, float]:
    """Those that stop the solver before it converges, as models made for training on a GPU have them."""
    cut_short = {name: getattr(option, name) for name in ("iterations", "ls_iterations")}
    loose = {name: value for name, value in cut_short.items() if value < _FEWEST_ITERATIONS}
    return loose | ({"tolerance": option.tolerance} if option.tolerance > _LOOSEST_TOLERANCE else {})


def damps_implicitly(option: Any) -> bool:
    """Whether a step takes the joints' damping at its end. Models made for training on a GPU often switch that off."""
    is_switched_off = option.disableflags & int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)
    return not (option.integrator == mujoco.mjtIntegrator.mjINT_EULER and is_switched_off)


def make_friction_stick(spec: mujoco.MjSpec) -> None:
    """On every joint and tendon. A constraint that is as hard as MuJoCo allows stops any creep within a step."""
    moving = [joint for joint in spec.joints if joint.type != mujoco.mjtJoint.mjJNT_FREE]
    for element in (*moving, *spec.tendons):
        element.solref_friction = [HARD_STEPS * spec.option.timestep, 1.0]
        element.solimp_friction[:2] = mujoco.mjMAXIMP
