"""The interface of an effect.

An effect is a pure function of its parameters, its state and the signals of one physics step. It is written against
an array namespace `xp`, so the same source runs under NumPy, JAX and PyTorch, and an export copies it. It may
therefore import only NumPy, the standard library, and names from this package; it must not write into an array, nor
branch on one.
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

Tensor = Any
"""An array of the namespace `xp`. Signals and parameters are (simulation, joint or actuator or body).

A free body has only `velocity`, `load` and `noise`. They are (6, simulation, body): along its axes, then about them."""
Parameters = Mapping[str, Tensor]
"""By property."""

NO_LIMIT = 1e12
"""Stands for a limit that is absent. It is finite, so that it can be multiplied by 0."""
TINY = 1e-12
"""Stands for 0 in a denominator."""
ON_THE_EDGE = 1e-6
"""Of a step. A command that is due this near to the step's end arrives in the next, whatever the rounding."""
MOTOR = 30
"""The place of the motor's own law among the effects. Those before it shape the goal, and those after it the torque."""


class Signals(NamedTuple):
    """What passes through a drive in one physics step. Torques and gains are at the joint."""

    command: Tensor = None
    """What the actuator is told. An optional effect sees a servo's goal, in the joint's unit; or any other motor's
    command, with the sign of the torque that it gives."""
    position: Tensor = None
    velocity: Tensor = None
    """These two are the motor's. Without a gear, that is the joint's."""
    torque: Tensor = None
    """The motor's, in this step."""
    friction: Tensor = None
    damping: Tensor = None
    armature: Tensor = None
    """These three are the joint's, for this step. They start from its `frictionloss`, `damping` and `armature`."""
    load: Tensor = 0.0
    """Any torque besides the motor's."""
    reading: Tensor = None
    reading_velocity: Tensor = None
    """What the encoder reads, and a servo acts on."""
    link_velocity: Tensor = None
    kp: Tensor = 0.0
    kd: Tensor = 0.0
    """By how much the motor's torque falls with its position, and with its velocity."""
    velocity_command: Tensor = 0.0
    torque_command: Tensor = 0.0
    """These two are a PD loop's further inputs. An effect may add to them before the motor acts."""
    torque_on: Tensor = 1.0
    """The share of this step for which the motor is switched on."""
    due: Tensor = None
    """Seconds from this step's start until the next command arrives. Only a replay knows that."""
    noise: Tensor = 0.0
    """Standard normal, and drawn anew for each step, if some effect `is_random`."""
    voltage: Tensor = 0.0
    """A rotor's supply. 0 stands for the nominal voltage."""


class Sizes(NamedTuple):
    """What is ordinary for one joint, actuator or free body, from the model and the logs."""

    friction: float
    torque: float
    """About the most that its motor gave."""
    speed: float
    """About the fastest that it went."""
    travel: float
    """Half of the stretch that it moved over."""
    command: float = 0.0
    """What gives that torque, if its motor is no position servo."""
    mass: float = 0.0
    """A free body's, with all that it carries."""
    voltage: float = 0.0
    """A rotor's supply."""
    kp: float = 0.0
    error: float = 0.0
    """A position servo's gain, as its actuator states it, and about the furthest that it was from its command."""
    period: float = 0.0
    """Seconds between two commands."""


class Quantity(NamedTuple):
    """A parameter of an effect."""

    unit: str
    """F stands for the joint's unit of force, and L for its unit of length: `F s/L` is a damping."""
    default: float
    """Its value where it is not listed."""
    typical: Callable[[Sizes], float]
    """A size that would be ordinary. It scales the search and the weak prior."""
    nominal: float = 0.0
    """In typical sizes: the centre of the weak prior. A limit's lies beyond the recorded motion."""
    starts: tuple[float, ...] = ()
    """In typical sizes: where to search from, if the nominal gives no gradient or may lead to a false minimum."""
    signed: bool = False
    is_limit: bool = False
    """Whether it does less the larger it is, as a limit or a stiffness does."""
    has_many_minima: bool = False
    """Whether noise alone can give the cost a sharp minimum along it, as along a frequency."""
    needs: tuple[str, ...] = ()
    """It means nothing unless one of these is listed too."""
    confines: tuple[str, ...] = ()
    """It says where these act, so nothing is known of their size while it is undetermined."""
    bounds: tuple[float, float] | None = None
    """Where the usual wide ones would hold values that cannot be simulated."""
    otherwise: str = ""
    """Where it is not listed and this is, it has this one's value."""


class Effect:
    kind: ClassVar[str] = "joint"
    """Whose parameters it has: `joint`, `actuator`, or a free `body`. One of an actuator that needs no servo also
    works on a site or a tendon, in the actuator's own length, velocity and force."""
    needs_rotor: ClassVar[bool] = False
    """Whether it is for motors on a site alone. It then shapes their command."""
    parameters: ClassVar[Mapping[str, Quantity]] = {}
    """By property. Delay, lag and the PD loop have none here: MJCF knows theirs, so the catalogue has them."""
    facts: ClassVar[tuple[str, ...]] = ()
    """What else it needs to know of its joint, among `wiring.FACTS`, or of its rotor or body, in `off_joint_wiring`.
    It finds them beside its parameters."""
    order: ClassVar[int] = 65
    """Lower numbers act first. See `MOTOR`. By default it acts after the friction law, and before the gear."""
    needs_servo: ClassVar[bool] = True
    """Before the motor: whether it shapes a position servo's goal, or else the command of any other motor."""
    shapes_servo: ClassVar[bool] = False
    """After the motor: whether it is part of a position servo's loop all the same."""
    needs_timing: ClassVar[bool] = False
    """Whether it reads `Signals.due`."""
    is_random: ClassVar[bool] = False
    """Whether it acts only through `Signals.noise`. No fit can see it, so the `ranges` stage sizes it."""
    is_friction: ClassVar[bool] = False
    """Whether it is part of the friction law, which the report draws."""
    is_gear: ClassVar[bool] = False
    """Whether it integrates the rotor itself, and so changes the joint's armature and what the encoder reads."""
    estimated: ClassVar[tuple[float, ...]] = ()
    """For each of the first entries of its state, which is then a tuple: a size that it stays well within. A fit
    estimates these at each window's start."""
    settling_time: ClassVar[float] = 0.0
    """Seconds that those take to forget a wrong start, if that is long. Their first guess is simulated for so long."""
    memory: ClassVar[float] = 0.0
    """Before the motor: the seconds of past commands from which its state at a window's start follows."""

    def prepare(self, xp: Any, p: Parameters, dt: float) -> Parameters:
        """What the other methods get as `p`. It is computed once for each draw."""
        return p

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> Any:
        """The state at the start of an episode: an array, a tuple of arrays, or None."""
        return None

    def sense(self, xp: Any, p: Parameters, state: Any, signals: Signals) -> tuple[Any, Signals]:
        """Catch up with the joint's motion, before any effect steps. Doing so twice changes nothing."""
        return state, signals

    def step(self, xp: Any, p: Parameters, state: Any, signals: Signals, dt: float) -> tuple[Any, Signals]:
        """The state after this step, and the signals as the effect leaves them."""
        raise NotImplementedError


def between(xp: Any, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """`clip` for bounds that are arrays. NumPy's own takes several times as long on small ones."""
    return xp.minimum(xp.maximum(x, low), high)
