"""A robot's drives with their optional effects, for one physics step. Exports copy this.

    command → lag → effects on the goal → the motor's law → effects on the torque, the friction and the gear

The host simulator runs the plain actuator on the command, as it would without effects. `Drives` computes that same
law, so the motor's torque is that of this step, and returns only the difference. At the joint, the law is

    τ = strength clip(gain u + constant - kp q - kd v, low, high) + offset.

Any other actuator, such as a `dcmotor` or one on a tendon, is known only by its torque in the step before.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from simtrue.sim.effects.base import MOTOR, TINY, Signals, Tensor, between
from simtrue.sim.effects.chain import Chain, Draws, Link, Setting
from simtrue.sim.effects.lag import Lag

PASSIVE = ("frictionloss", "damping", "armature")
"""A joint's own properties that an effect may change. The model has them as `dof_` fields."""


class Wiring(NamedTuple):
    """The effects that one robot has. Each list has an entry per joint that they act on."""

    joints: list[int]
    controls: list[int]
    """The entry of `ctrl` that drives it; 0 if there is no such one."""
    motors: dict[str, list[Setting]]
    """The constants and the parameters of `MotorLaw`, and the joint's own."""
    links: list[Link]
    defaults: dict[str, float]
    """For the names in the settings that a draw may lack."""

    @property
    def before_motor(self) -> list[Link]:
        return [link for link in self.links if link.effect.order < MOTOR]

    @property
    def after_motor(self) -> list[Link]:
        return [link for link in self.links if link.effect.order > MOTOR]

    @property
    def hidden_sizes(self) -> list[float]:
        return [self.after_motor[k].effect.estimated[entry] for k, entry, _ in self.hidden]

    @property
    def is_random(self) -> bool:
        return any(link.effect.is_random for link in self.links)

    @property
    def memory(self) -> float:
        """Seconds of past commands that the effects before the motor need."""
        return max((link.effect.memory for link in self.before_motor), default=0.0)

    @property
    def geared(self) -> list[int]:
        """The places among `joints` of those that have a gear."""
        gears = (link for link in self.links if link.effect.is_gear)
        return [column for link in gears for column, acts in enumerate(link.acts_on) if acts]

    @property
    def hidden(self) -> list[tuple[int, int, int]]:
        """The states that a fit estimates: which effect after the motor, which entry of its state, and which joint."""
        places = []
        for k, link in enumerate(self.after_motor):
            for entry in range(len(link.effect.estimated)):
                places += [(k, entry, column) for column, acts in enumerate(link.acts_on) if acts]
        return places


class Inputs(NamedTuple):
    """Each is (simulation, joint)."""

    command: Tensor
    """After its delay: `ctrl`, or under a PD loop the position target."""
    position: Tensor
    velocity: Tensor
    last_torque: Tensor = 0.0
    """`qfrc_actuator` of the step before."""
    feedforward: Tensor = 0.0
    """What a PD loop adds to kp × target."""
    noise: Tensor = 0.0
    """Standard normal draws for this step, if the wiring `is_random`."""
    torque_on: Tensor = 1.0
    due: Tensor = None
    """These two are as in `Signals`."""


class Outputs(NamedTuple):
    """For this step. Each is (simulation, joint)."""

    applied: Tensor
    """For `qfrc_applied`."""
    frictionloss: Tensor
    damping: Tensor
    armature: Tensor
    """These three are for the model's `dof_` fields."""
    torque: Tensor
    """The motor's, with its effects."""
    plain_torque: Tensor
    """What the host's actuator gives."""


class DriveState(NamedTuple):
    command: Tensor
    feedforward: Tensor
    """These two are the lag's."""
    goal_effects: tuple[Any, ...]
    torque_effects: tuple[Any, ...]


class MotorLaw:
    def __init__(self, xp: Any, p: Mapping[str, Tensor]) -> None:
        """A servo's gain follows its kp or its kd, so that it still tracks."""
        strength = p["strength"]
        self._xp = xp
        self.kp = strength * p["feedback_gain"] * p["kp"]
        self.kd = strength * p["feedback_gain"] * p["kd"]
        self.gain = strength * (p["gain"] + p["gain_per_kp"] * p["kp"] + p["gain_per_kd"] * p["kd"])
        self.torque_per_goal = xp.where(self.kp > 0, self.kp, xp.abs(self.gain))
        self.goal_per_command = self.gain / (self.torque_per_goal + TINY)
        self.feedforward_gain = strength * p["feedback_gain"]
        offset = p["gear"] * p["offset"]
        self.constant = strength * p["constant"] + offset
        self.low = strength * p["low"] + offset
        self.high = strength * p["high"] + offset

    def torque(self, drive: Tensor, position: Tensor, velocity: Tensor) -> Tensor:
        """`drive` is all that does not depend on the motion."""
        return between(self._xp, drive - self.kp * position - self.kd * velocity, self.low, self.high)


class Drives:
    def __init__(self, xp: Any, wiring: Wiring, values: Mapping[str, Tensor], dt: float) -> None:
        """Each of `values` is (simulation,)."""
        draws = Draws(xp, values, wiring.defaults)
        self._xp = xp
        self.wiring = wiring
        self._p = p = draws.tables(wiring.motors)
        self.law = MotorLaw(xp, p)
        self.passive = {prop: p[prop] for prop in PASSIVE}
        """The joints' own values, which the effects start from."""
        self._goal_effects = Chain(wiring.before_motor, draws, dt)
        self._torque_effects = Chain(wiring.after_motor, draws, dt)
        self._has_lag = any(wiring.motors["lag"])
        self._has_opaque = any(wiring.motors["is_opaque"])
        self._lag = Lag(xp, p, dt)

    def initial_state(self, inputs: Inputs) -> DriveState:
        """The command is taken to have stood for a long time."""
        command = self._clipped(inputs.command)
        feedforward = self._xp.zeros_like(command) + inputs.feedforward
        signals = self._signals(inputs, self.law.goal_per_command * command)
        drive = self._drive(command, feedforward, inputs.last_torque)
        loaded = signals._replace(torque=self.law.torque(drive, inputs.position, inputs.velocity))
        return DriveState(
            command, feedforward, self._goal_effects.initial_state(signals), self._torque_effects.initial_state(loaded)
        )

    def follow(self, state: DriveState, inputs: Inputs) -> DriveState:
        """Step only what follows from the commands."""
        state, command, _ = self._lagged(state, inputs)
        signals = self._signals(inputs, self.law.goal_per_command * command)
        return state._replace(goal_effects=self._goal_effects.step(state.goal_effects, signals)[0])

    def read(self, state: DriveState, position: Tensor, velocity: Tensor) -> tuple[DriveState, Tensor, Tensor]:
        """The state once the joints have moved, and the position and the velocity that the encoders read."""
        signals = self._signals(Inputs(None, position, velocity), None)
        torque_states, sensed = self._torque_effects.sense(state.torque_effects, signals)
        return state._replace(torque_effects=torque_states), sensed.reading, sensed.reading_velocity

    def step(self, state: DriveState, inputs: Inputs) -> tuple[DriveState, Outputs]:
        law = self.law
        state, command, feedforward = self._lagged(state, inputs)
        drive = self._drive(command, feedforward, inputs.last_torque)
        torque = plain_torque = law.torque(drive, inputs.position, inputs.velocity)

        before = self._signals(inputs, law.goal_per_command * command)
        torque_states, signals = self._torque_effects.sense(state.torque_effects, before)
        goal_states, signals = self._goal_effects.step(state.goal_effects, signals)
        if signals is not before:
            change = law.torque_per_goal * (signals.command - before.command)
            if signals.torque_command is not before.torque_command:
                change = change + law.feedforward_gain * signals.torque_command
            if signals.velocity_command is not before.velocity_command:
                change = change + law.kd * signals.velocity_command
            torque = law.torque(drive + change, signals.reading, signals.velocity)
        torque_states, after = self._torque_effects.step(torque_states, signals._replace(torque=torque))

        applied = after.torque - plain_torque + after.load
        outputs = Outputs(applied, after.friction, after.damping, after.armature, after.torque, plain_torque)
        return DriveState(state.command, state.feedforward, goal_states, torque_states), outputs

    def _clipped(self, command: Tensor) -> Tensor:
        return between(self._xp, command, self._p["least_command"], self._p["most_command"])

    def _lagged(self, state: DriveState, inputs: Inputs) -> tuple[DriveState, Tensor, Tensor]:
        """The state, the command and the feedforward."""
        command = self._clipped(inputs.command)
        if not self._has_lag:
            return state, command, inputs.feedforward
        next_command, command = self._lag.step(state.command, command)
        next_feedforward, feedforward = self._lag.step(state.feedforward, inputs.feedforward)
        return state._replace(command=next_command, feedforward=next_feedforward), command, feedforward

    def _drive(self, command: Tensor, feedforward: Tensor, last_torque: Tensor) -> Tensor:
        law = self.law
        drive = law.gain * command + law.feedforward_gain * feedforward + law.constant
        return drive + self._p["is_opaque"] * last_torque if self._has_opaque else drive

    def _signals(self, inputs: Inputs, goal: Tensor) -> Signals:
        return Signals(
            command=goal,
            position=inputs.position,
            velocity=inputs.velocity,
            friction=self.passive["frictionloss"],
            damping=self.passive["damping"],
            armature=self.passive["armature"],
            reading=inputs.position,
            reading_velocity=inputs.velocity,
            link_velocity=inputs.velocity,
            kp=self.law.kp,
            kd=self.law.kd,
            noise=inputs.noise,
            torque_on=inputs.torque_on,
            due=inputs.due,
        )
