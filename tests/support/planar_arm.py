"""A hanging arm of one or two links, from its equations of motion. Nothing of MuJoCo or simtrue is in it.

    M(q) q̈ + C(q, q̇) + G(q) = drive − damping·q̇ + load + friction,    |friction| ≤ dry

A step drifts for half its length, kicks, and drifts again, which is of second order. The kick's forces see the speed at
the middle of the step, extrapolated. Friction is the impulse within its bound that leaves the least kinetic energy
(Moreau), so a joint that sticks stands exactly still. That alone would turn friction round for the whole of
the step in which a joint reverses, which is of first order; `_before_reversal` gives back the part before the turn.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from math import cos, inf, sin

import numpy as np

STEP = 1e-4
GRAVITY = 9.81


@dataclass
class Gear:
    """Between the rotor, which has the armature, damping and friction, and the link."""

    stiffness: float
    damping: float
    play: float = 0.0
    """In total."""
    link_is_read: bool = False
    """A servo's position loop closes on the side that is read. Its speed loop always closes on the rotor."""

    def torque(self, twist: float, rate: float) -> float:
        gap = self.play / 2
        if not gap:
            return self.stiffness * twist + self.damping * rate
        if twist > gap:
            return max(0.0, self.stiffness * (twist - gap) + self.damping * rate)
        if twist < -gap:
            return min(0.0, self.stiffness * (twist + gap) + self.damping * rate)
        return 0.0


@dataclass
class Joint:
    """A hinge with its drive and its link. With a `kp` of 0, the command is a torque."""

    mass: float
    length: float
    com: float
    inertia: float
    """About the centre of mass."""
    armature: float = 0.0
    damping: float = 0.0
    frictionloss: float = 0.0
    delay: float = 0.0
    """It is rounded to the step."""
    kp: float = 0.0
    kd: float = 0.0
    ki: float = 0.0
    kd_on_target: float = 0.0
    """The share of the goal's rate that the D term sees."""
    max_relative_target: float = inf
    """Each command is clipped to within this of the reading, as it is sent."""
    is_on: np.ndarray | None = None
    """For each command, whether it switches the torque on."""
    gear: Gear | None = None
    shape: Callable[[np.ndarray, float], np.ndarray] | None = None
    """(the delayed command of each step, the step) to the goal of each step."""
    law: Callable[[float, float, float], float] | None = None
    """(goal, position, speed) to the drive's torque, in place of `ideal_law`."""
    load: Callable[[float, float], float] | None = None
    """(position, speed) to a further torque."""
    dry: Callable[[float, float, float, float], float] | None = None
    """(time, position, speed, the drive's torque) to the bound on friction, in place of `frictionloss`."""

    def ideal_law(self, goal: float, q: float, v: float) -> float:
        return self.kp * (goal - q) - self.kd * v if self.kp else goal

    @property
    def inertia_at_hinge(self) -> float:
        return self.inertia + self.mass * self.com**2


@dataclass
class Arm:
    joints: list[Joint]
    gravity: float = GRAVITY
    tilt: float = 0.0
    start: list[float] = field(default_factory=lambda: [0.0, 0.0])


@dataclass(frozen=True)
class Motion:
    """Each is (sample, joint), on the side of the gear that is read."""

    qpos: np.ndarray
    qvel: np.ndarray
    torque: np.ndarray


def simulate(arm: Arm, commands: np.ndarray, period: float, step: float = STEP) -> Motion:
    """From rest. Each row of `commands` is held for `period`, and a sample is taken as it is sent."""
    upper, two = arm.joints[0], len(arm.joints) == 2
    lower = arm.joints[1] if two else Joint(0.0, 0.0, 0.0, 0.0, armature=1.0)
    substeps, half, tilt = round(period / step), step / 2, arm.tilt
    axes = [_Axis(joint, commands[:, j], substeps, step, arm.start[j]) for j, joint in enumerate(arm.joints)]
    forces0, forces1 = axes[0].forces, axes[-1].forces

    # M = [[own0 + 2 cross cos q1, shared + cross cos q1], [the same, own1]]
    shared, cross = lower.inertia_at_hinge, lower.mass * upper.length * lower.com
    own0 = upper.inertia_at_hinge + lower.mass * upper.length**2 + shared + (0.0 if upper.gear else upper.armature)
    own1 = shared + (0.0 if lower.gear else lower.armature)
    weight0 = arm.gravity * (upper.mass * upper.com + lower.mass * upper.length)
    weight1 = arm.gravity * lower.mass * lower.com

    (q0, q1), v0, v1, gained0, gained1, rows = arm.start, 0.0, 0.0, 0.0, 0.0, []
    for sample in range(len(commands)):
        rows.append([axis.read(q, v) for axis, q, v in zip(axes, (q0, q1), (v0, v1), strict=False)])
        for axis, (reading, *_) in zip(axes, rows[-1], strict=True):
            axis.keep_near(reading, sample * substeps, substeps)
        for k in range(sample * substeps, (sample + 1) * substeps):
            q0 += half * v0
            w0 = v0 + 0.5 * gained0
            f0, dry0 = forces0(k, q0, w0)
            f0 -= weight0 * sin(q0 + tilt)
            if v0 * (v0 + gained0) < 0:
                f0 += _before_reversal(v0, gained0, dry0)
            if two:
                q1 += half * v1
                w1 = v1 + 0.5 * gained1
                f1, dry1 = forces1(k, q1, w1)
                if v1 * (v1 + gained1) < 0:
                    f1 += _before_reversal(v1, gained1, dry1)
                bent, straight, hanging = cross * sin(q1), cross * cos(q1), weight1 * sin(q0 + q1 + tilt)
                f0 += bent * w1 * (2 * w0 + w1) - hanging
                f1 -= bent * w0 * w0 + hanging
                m00, m01 = own0 + 2 * straight, shared + straight
                # The torques that would stop both joints. Three projections solve a box of two dimensions exactly.
                stop0, stop1 = -(m00 * v0 + m01 * v1) / step - f0, -(m01 * v0 + own1 * v1) / step - f1
                left0 = (dry0 if stop0 > dry0 else -dry0 if stop0 < -dry0 else stop0) - stop0
                want = stop1 + left0 * m01 / m00
                left1 = (dry1 if want > dry1 else -dry1 if want < -dry1 else want) - stop1
                want = stop0 + left1 * m01 / own1
                left0 = (dry0 if want > dry0 else -dry0 if want < -dry0 else want) - stop0
                scale = step / (m00 * own1 - m01 * m01)
                gained0, gained1 = scale * (own1 * left0 - m01 * left1) - v0, scale * (m00 * left1 - m01 * left0) - v1
                v1 += gained1
                q1 += half * v1
            else:
                gained0 = _speed_gained(own0, v0, f0, dry0, step)
            v0 += gained0
            q0 += half * v0
    return Motion(*np.moveaxis(np.array(rows), 2, 0))


def _before_reversal(speed: float, gained: float, dry: float) -> float:
    """Friction keeps its old sign for the share |speed / gained| of the step, where `gained` is of the last step."""
    return -2 * dry * speed / abs(gained)


def _speed_gained(inertia: float, speed: float, torque: float, dry: float, step: float) -> float:
    stop = -inertia * speed / step - torque
    if -dry <= stop <= dry:
        return -speed
    return step * (torque + (dry if stop > 0 else -dry)) / inertia


class _Axis:
    """All that acts on one hinge, with the state of its rotor where it has a gear."""

    def __init__(self, joint: Joint, commands: np.ndarray, substeps: int, step: float, start: float) -> None:
        self.late = round(joint.delay / step)
        held = np.repeat(commands, substeps)
        delayed = np.concatenate([np.zeros(self.late), held])[: len(held)]
        self.is_on = None if joint.is_on is None else [True] * self.late + np.repeat(joint.is_on, substeps).tolist()
        self.integral = 0.0
        self.goals = (joint.shape(delayed, step) if joint.shape else delayed).tolist()
        self.joint, self.step, self.law = joint, step, joint.law or joint.ideal_law
        self.angle, self.speed, self.gained, self.torque = start, 0.0, 0.0, 0.0
        self.forces = self._through_gear if joint.gear else self._on_rotor

    def read(self, q: float, v: float) -> tuple[float, float, float]:
        gear = self.joint.gear
        return (self.angle, self.speed, self.torque) if gear and not gear.link_is_read else (q, v, self.torque)

    def keep_near(self, reading: float, first: int, steps: int) -> None:
        """Clips the command that is sent at the step `first`."""
        most, held = self.joint.max_relative_target, slice(first + self.late, first + self.late + steps)
        if most < inf:
            self.goals[held] = [min(max(goal, reading - most), reading + most) for goal in self.goals[held]]

    def _on_rotor(self, k: int, q: float, v: float) -> tuple[float, float]:
        """The torque, and the bound on friction."""
        joint = self.joint
        goal = self.goals[k]
        drive = self.law(goal, q, v)
        if joint.ki:
            drive += joint.ki * (self.integral + (goal - q) * self.step / 2)
            self.integral += (goal - q) * self.step
        if joint.kd_on_target and k:
            drive += joint.kd_on_target * joint.kd * (goal - self.goals[k - 1]) / self.step
        self.torque = drive = drive if self.is_on is None or self.is_on[k] else 0.0
        torque = drive - joint.damping * v
        if joint.load:
            torque += joint.load(q, v)
        return torque, joint.dry(k * self.step, q, v, drive) if joint.dry else joint.frictionloss

    def _through_gear(self, k: int, q: float, v: float) -> tuple[float, float]:
        """Steps the rotor, and gives what reaches the link."""
        gear, half = self.joint.gear, self.step / 2
        angle, speed = self.angle + half * self.speed, self.speed + 0.5 * self.gained
        torque, dry = self._on_rotor(k, q if gear.link_is_read else angle, speed)
        passed = gear.torque(angle - q, speed - v)
        if self.speed * (self.speed + self.gained) < 0:
            torque += _before_reversal(self.speed, self.gained, dry)
        self.gained = _speed_gained(self.joint.armature, self.speed, torque - passed, dry, self.step)
        self.speed += self.gained
        self.angle = angle + half * self.speed
        return passed, 0.0
