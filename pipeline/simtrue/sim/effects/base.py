"""The interface of an effect.

An effect is a pure function of its parameters, its state and the signals of one physics step. It is written against
an array namespace `xp`, so the same source runs under NumPy, JAX and PyTorch, and an export copies it. It may
therefore import only NumPy, the standard library, and names from this package; it must not write into an array, nor
branch on one.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

Tensor = Any
"""An array of the namespace `xp`. Signals and parameters are (simulation, joint or actuator)."""
Parameters = Mapping[str, Tensor]
"""By property."""


class Signals(NamedTuple):
    """What passes through a drive in one physics step. Effects may change `command`, `torque` and `friction`."""

    command: Tensor = None
    """What the actuator is told: its `ctrl`, or under a PD loop the position target."""
    position: Tensor = None
    velocity: Tensor = None
    torque: Tensor = None
    """The motor's, at the joint. MuJoCo computes it during a step, so this is that of the step before."""
    friction: Tensor = None
    """The joint's dry friction for this step. It starts from `frictionloss`."""
    velocity_command: Tensor = 0.0
    torque_command: Tensor = 0.0
    """These two are a PD loop's further inputs."""


class Quantity(NamedTuple):
    """A parameter of an effect."""

    unit: str
    """F stands for the joint's unit of force, and L for its unit of length: `F s/L` is a damping."""
    nominal: float
    """Its value where it is not listed."""
    typical: float
    """A size that would be ordinary. It scales the search and the weak prior."""
    bounds: tuple[float, float]
    """Used where the settings give none."""
    limits: tuple[float, float] = (0.0, float("inf"))
    """What is physically possible."""


class Effect:
    kind: ClassVar[str] = "joint"
    """Whose parameters it has: `joint`, or `actuator`."""
    parameters: ClassVar[Mapping[str, Quantity]] = {}
    """By property. Delay, lag and the PD loop have none here: MJCF knows theirs, so the catalogue has them."""
    order: ClassVar[int] = 0
    """Lower numbers act first."""

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> Any:
        """The state after these signals have stood for a long time: an array, a tuple of arrays, or None."""
        return None

    def step(self, xp: Any, p: Parameters, state: Any, signals: Signals, dt: float) -> tuple[Any, Signals]:
        """The state after this step, and the signals as the effect leaves them."""
        raise NotImplementedError
