"""Simulated projects with one thing hidden from the model. The logs come from `planar_arm`, and not from MuJoCo.

Each fault and seed has its own robot, commands, sensors and first guess. A fault sits on one joint unless its nature is
otherwise. Its size is drawn evenly in the logarithm, from mild to plain, with no regard to what a fit can see.
"""

from __future__ import annotations

import copy
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from math import cos, exp, pi, sin, sqrt
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy.signal import lfilter

from own_log_faults import LOG_FAULTS
from planar_arm import GRAVITY, STEP, Arm, Gear, Joint, Motion, simulate

ROBOT, CONTROL, SECONDS = "rig", "none", 12.0
JOINTS, BODIES = ("shoulder", "wrist"), ("upper", "lower")
FITTED = ("joint.{}.armature", "joint.{}.damping", "joint.{}.frictionloss", "actuator.{}.delay")
_CONTACT_RATE = 1500.0
"""In rad/s, of teeth and stops that meet: an impact lasts 2 ms, which is 20 steps."""


@dataclass(frozen=True)
class Answer:
    truth: dict[str, float]
    """The physical value of each fitted parameter."""
    cause: set[str]
    """What would be right advice: parameter names, finding codes, or `code:subject`. Empty if there is none."""
    equivalent: dict[str, float]
    """Where the model without the fault gives the very same log at other values, those values. No fit can tell."""
    about: dict[str, object]
    """What was drawn."""
    effect: dict[str, float]
    """If the fault is one of `EFFECTS`, the physical value of each of its parameters."""


def write(folder: Path, fault: str, seed: int, seconds: float = SECONDS, listed: bool = False) -> Answer:
    """Write model.xml, logs/run.parquet and params.yaml. `fault` is one of `ALL_FAULTS`, or `CONTROL`.

    With `listed`, params.yaml asks for the effect to be fitted too.
    """
    case = Case(fault, seed, seconds)
    cause = set() if fault == CONTROL else ALL_FAULTS[fault](case)
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    log = case.log()
    log.to_parquet(folder / "logs" / "run.parquet")
    for k, digits in enumerate(case.copies):
        log.round(digits).to_parquet(folder / "logs" / f"run_{k}.parquet")
    model = mjcf(case.guess, case.timestep, case.integrator, case.stops, case.has_gyro)
    (folder / "model.xml").write_text(model, encoding="utf-8")
    robot = {"model": "model.xml", "logs": "logs", "parameters": case.parameters}
    if listed:
        robot |= {"parameters": case.parameters | {name: {} for name in case.effect}, "rig": case.rig}
        robot |= {"signals": case.signals} if case.signals else {}
    (folder / "params.yaml").write_text(yaml.safe_dump({"robots": {ROBOT: robot}}), encoding="utf-8")
    return Answer(case.truth, cause, case.equivalent, case.about(), case.effect)


def mjcf(
    arm: Arm,
    timestep: float,
    integrator: str = "implicitfast",
    stops: dict[str, float] | None = None,
    has_gyro: bool = False,
) -> str:
    """`stops` gives a joint's range to either side, in radians. A gyro sits on the last link."""
    bodies, actuators, drop = "", "", 0.0
    for name, body, joint in zip(JOINTS, BODIES, arm.joints, strict=False):
        limits = f' range="{-stops[name]} {stops[name]}"' if stops and name in stops else ""
        bodies += f"""
    <body name="{body}" pos="0 0 {-drop}">
      <joint name="{name}" axis="0 1 0" armature="{joint.armature}" damping="{joint.damping}" frictionloss="{joint.frictionloss}"{limits}/>
      <inertial pos="0 0 {-joint.com}" mass="{joint.mass}" diaginertia="{joint.inertia} {joint.inertia} {joint.inertia / 10}"/>"""
        kind, gains = ("position", f' kp="{joint.kp}" kv="{joint.kd}"') if joint.kp else ("motor", "")
        actuators += f'<{kind} name="{name}" joint="{name}"{gains}/>'
        drop = joint.length
    return f"""<mujoco>
  <compiler angle="radian"/>
  <option timestep="{timestep}" integrator="{integrator}"/>
  <worldbody>{bodies}
    {'<site name="imu"/>' * has_gyro}{"</body>" * len(arm.joints)}
  </worldbody>
  <actuator>{actuators}</actuator>{'<sensor><gyro name="gyro" site="imu"/></sensor>' * has_gyro}
</mujoco>"""


class Case:
    """A sound robot and its experiment. A fault then changes `arm`, the sensors or `parameters`, but not `guess`."""

    def __init__(self, fault: str, seed: int, seconds: float = SECONDS) -> None:
        self.random = random = np.random.default_rng([seed, zlib.crc32(fault.encode())])
        self.servo = bool(random.random() < 0.5) or fault in _OF_SERVOS
        self.arm = Arm([self._link(scale) for scale in (1.0, 0.6)[: random.integers(1, 3)]])
        self.names = JOINTS[: len(self.arm.joints)]
        for j in range(len(self.names)):
            self._fit_drive(j)
        self.period = float(random.choice([0.002, 0.0025, 0.004, 0.005, 0.01]))
        self.time = np.arange(round(seconds / self.period)) * self.period
        self.waveform = str(random.choice(["tones", "tones", "chirp", "steps"]))
        self.commands = np.column_stack([self._command(j) for j in range(len(self.names))])

        self.noise, self.speed_noise = self.between(2e-5, 1e-3), self.between(2e-3, 3e-2)
        self.quantum = 2 * pi / 2 ** int(random.integers(12, 19))
        self.logs_speed = bool(random.random() < 0.6)
        self.timestep = float(random.choice([0.001, 0.002, 0.002, 0.0025, 0.004]))
        # Euler takes kd explicitly. That is stable here: kd·timestep is well under the inertia.
        self.integrator = "Euler" if random.random() < 0.2 else "implicitfast"
        self.guess = copy.deepcopy(self.arm)
        for joint in self.guess.joints:
            for prop in ("armature", "damping", "frictionloss"):
                setattr(joint, prop, getattr(joint, prop) * self.between(0.5, 2))

        self.truth = {
            pattern.format(name): getattr(joint, pattern.rpartition(".")[2])
            for name, joint in zip(self.names, self.arm.joints, strict=True)
            for pattern in FITTED
        }
        self.parameters: dict[str, dict] = {name: {} for name in self.truth}
        self.equivalent: dict[str, float] = {}
        self.effect: dict[str, float] = {}
        self.rig: dict[str, dict] = {}
        self.signals: dict[str, str] = {}
        self.other_columns: dict[str, np.ndarray] = {}
        self.copies: list[int] = []
        """For each further copy of the log, the decimals that it is rounded to."""
        self.has_gyro = False
        self.stops: dict[str, float] = {}
        self.sizes: dict[str, float] = {}
        self.clock = 1.0
        self.sensor: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None
        """The faulty joint's position and speed at each step, to what is logged of them before noise."""
        self.index = int(random.integers(len(self.names)))
        self.joint, self.name, self.body = self.arm.joints[self.index], JOINTS[self.index], BODIES[self.index]

    def between(self, low: float, high: float) -> float:
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def size(self, label: str, low: float, high: float, signed: bool = False) -> float:
        """Draws a size of the fault, and notes it."""
        self.sizes[label] = self.between(low, high) * (float(self.random.choice([-1, 1])) if signed else 1.0)
        return self.sizes[label]

    def of(self, kind: str, *props: str) -> set[str]:
        """Parameter names of the faulty joint."""
        return {f"{kind}.{self.body if kind == 'body' else self.name}.{prop}" for prop in props}

    def has(self, kind: str, **values: float) -> set[str]:
        """Notes the true values of an effect on the faulty joint, and gives their names."""
        self.effect |= {f"{kind}.{self.name}.{prop}": value for prop, value in values.items()}
        return self.of(kind, *values)

    def weight(self, j: int) -> float:
        """The torque that holds the arm level, at joint j."""
        return GRAVITY * sum(link.mass * reach for link, reach in self._carried(j))

    @cached_property
    def sound_motion(self) -> Motion:
        return simulate(self.arm, self.commands, self.period, step=5 * STEP)

    def peak(self, quantity: str) -> float:
        """What the faulty joint reaches when sound, but for 1% of the time. A limit beyond it would be no fault."""
        return float(np.quantile(np.abs(getattr(self.sound_motion, quantity)[:, self.index]), 0.99))

    def log(self) -> pd.DataFrame:
        every = round(self.period / STEP) if self.sensor else 1
        motion = simulate(self.arm, np.repeat(self.commands, every, axis=0), self.period / every)
        columns = {"time": self.time * self.clock}
        for j, name in enumerate(self.names):
            q, v = motion.qpos[:, j], motion.qvel[:, j]
            if self.sensor and j == self.index:
                q, v = self.sensor(q, v)
            noise = self.random.normal(size=(2, len(self.time)))
            columns[f"ctrl.{name}"] = self.commands[:, j]
            columns[f"qpos.{name}"] = np.round((q[::every] + self.noise * noise[0]) / self.quantum) * self.quantum
            if self.logs_speed:
                columns[f"qvel.{name}"] = v[::every] + self.speed_noise * noise[1]
        return pd.DataFrame(columns | self.other_columns)

    def about(self) -> dict[str, object]:
        drawn = ("servo", "waveform", "period", "timestep", "integrator", "noise", "quantum", "logs_speed", "sizes")
        return {"links": len(self.names), "faulty": self.name} | {key: getattr(self, key) for key in drawn}

    def _link(self, scale: float) -> Joint:
        mass, length = scale * self.between(0.5, 2.5), scale * self.between(0.2, 0.5)
        return Joint(mass, length, com=length * self.between(0.4, 0.8), inertia=mass * length**2 / 12)

    def _carried(self, j: int) -> list[tuple[Joint, float]]:
        """The links from joint j on, each with the distance of its centre of mass."""
        links = self.arm.joints[j:]
        return [(link, link.com + sum(before.length for before in links[:k])) for k, link in enumerate(links)]

    def _fit_drive(self, j: int) -> None:
        """A drive that suits what it carries."""
        joint, weight = self.arm.joints[j], self.weight(j)
        carried = sum(link.inertia + link.mass * reach**2 for link, reach in self._carried(j))
        joint.armature = carried * self.between(0.15, 1.5)
        inertia = carried + joint.armature
        joint.damping = 2 * sqrt(inertia * weight) * self.between(0.06, 0.3)
        joint.frictionloss = weight * self.between(0.02, 0.12)
        joint.delay = round(self.between(0.002, 0.025) / STEP) * STEP
        if self.servo:
            bandwidth = self.between(10, 30)
            joint.kp, joint.kd = inertia * bandwidth**2, 2 * inertia * bandwidth * self.between(0.15, 0.7)

    def _command(self, j: int) -> np.ndarray:
        random, time = self.random, self.time
        if self.waveform == "tones":
            hertz = np.array([0.25, 0.55, 1.1, 2.1, 3.7]) * random.uniform(0.8, 1.2, 5)
            wave = np.sin(2 * pi * (hertz * time[:, None] + random.random(5))) @ hertz ** (-0.6 * self.servo)
        elif self.waveform == "chirp":  # up and down, more than once, so that the tail is like the rest
            hertz = 0.3 * self.between(6, 12) ** (0.5 - 0.5 * np.cos(2 * pi * time / random.uniform(3, 5)))
            wave = np.sin(2 * pi * np.cumsum(hertz) * self.period)
        else:
            ends = np.cumsum(random.uniform(0.15, 0.7, int(time[-1] / 0.15) + 2))
            wave = _lagged(random.uniform(-1, 1, len(ends))[np.searchsorted(ends, time)], 0.03, self.period)
        size = self.between(0.15, 0.45) if self.servo else self.weight(j) * self.between(0.18, 0.35)
        return size * wave / np.sqrt(np.mean(wave**2))


def _lagged(signal: np.ndarray, lag: float, step: float) -> np.ndarray:
    kept = exp(-step / lag)
    return lfilter([1 - kept], [1, -kept], signal)


def _reduced_inertia(joint: Joint) -> float:
    return 1 / (1 / joint.armature + 1 / joint.inertia_at_hinge)


def _after_law(joint: Joint, change: Callable[[float, float], float]) -> None:
    """`change` takes the ideal torque and the speed."""
    joint.law = lambda goal, q, v: change(joint.ideal_law(goal, q, v), v)


# The transmission


def _backlash(case: Case, link_is_read: bool) -> set[str]:
    inertia, play = _reduced_inertia(case.joint), case.size("play, rad", 0.002, 0.035)
    case.joint.gear = Gear(inertia * _CONTACT_RATE**2, inertia * _CONTACT_RATE, play, link_is_read)
    case.rig = {"encoder": {case.name: "link" if link_is_read else "motor"}}
    return case.has("joint", backlash=play)


def _elastic_gear(case: Case, link_is_read: bool) -> set[str]:
    inertia, rate = _reduced_inertia(case.joint), 2 * pi * case.size("resonance, Hz", 10, 50)
    stiffness = max(inertia * rate**2, 3 * case.joint.kp)  # nobody tunes a servo stiffer than its gear
    damping = 2 * sqrt(stiffness * inertia) * case.size("damping ratio", 0.03, 0.2)
    case.joint.gear = Gear(stiffness, damping, 0.0, link_is_read)
    case.rig = {"encoder": {case.name: "link" if link_is_read else "motor"}}
    return case.has("joint", gear_stiffness=stiffness, gear_damping=damping)


def _stribeck(case: Case) -> set[str]:
    dry, extra, speed = case.joint.frictionloss, case.size("share", 0.15, 1.0), case.size("speed, rad/s", 0.03, 0.5)
    case.joint.dry = lambda t, q, v, drive: dry * (1 + extra * exp(-((v / speed) ** 2)))
    return case.has("joint", stiction=dry * extra, stiction_speed=speed)


def _load_stiction(case: Case) -> set[str]:
    dry, share, speed = case.joint.frictionloss, case.size("share", 0.05, 0.3), case.size("speed, rad/s", 0.05, 0.5)
    case.joint.dry = lambda t, q, v, drive: dry + share * abs(drive) * exp(-((v / speed) ** 2))
    return case.has("joint", load_stiction=share, stiction_speed=speed)


def _load_friction(case: Case) -> set[str]:
    dry, share = case.joint.frictionloss, case.size("share of the torque", 0.03, 0.3)
    case.joint.dry = lambda t, q, v, drive: dry + share * abs(drive)
    return case.has("joint", load_friction=share)


def _friction_by_angle(case: Case) -> set[str]:
    dry, slope = case.joint.frictionloss, case.size("share per rad", 0.15, 1.0, signed=True)
    case.joint.dry = lambda t, q, v, drive: dry * max(0.0, 1 + slope * q)
    return case.has("joint", friction_slope=dry * slope)


def _friction_at_the_ends(case: Case) -> set[str]:
    dry = case.joint.frictionloss
    curve = dry * case.size("share at the reach", 0.2, 1.5) / case.peak("qpos") ** 2
    case.joint.dry = lambda t, q, v, drive: dry + curve * q**2
    return case.has("joint", friction_curve=curve)


def _asymmetric_friction(case: Case) -> set[str]:
    """The truth is the mean of the two directions. Their difference is a constant torque."""
    torque = case.joint.frictionloss * case.size("share", 0.08, 0.4, signed=True)
    case.joint.load = lambda q, v: torque
    return case.of("actuator", "offset")


def _warming(case: Case) -> set[str]:
    """The truth is the value at the middle of the log."""
    dry, fall, end = case.joint.frictionloss, case.size("fall over the log", 0.08, 0.4), float(case.time[-1])
    case.joint.dry = lambda t, q, v, drive: dry * (1 - fall * (t / end - 0.5))
    return {"drift"}


def _quadratic_damping(case: Case) -> set[str]:
    drag = case.joint.damping * case.size("share at peak speed", 0.15, 2.0) / case.peak("qvel")
    case.joint.load = lambda q, v: -drag * v * abs(v)
    return case.has("joint", quadratic_damping=drag)


def _cogging(case: Case) -> set[str]:
    torque = case.weight(case.index) * case.size("share of the weight", 0.01, 0.08)
    teeth, phase = round(case.size("per turn", 12, 120)), case.random.uniform(0, 2 * pi)
    case.joint.load = lambda q, v: torque * cos(teeth * q + phase)
    return set()


# The drive


def _dead_band(case: Case) -> set[str]:
    joint, band = case.joint, case.size("rad", 0.002, 0.03)
    joint.law = lambda goal, q, v: joint.ideal_law(goal - max(-band, min(band, goal - q)), q, v)
    return case.has("actuator", dead_band=band)


def _torque_speed_limit(case: Case) -> set[str]:
    stall = case.peak("torque") * case.size("stall over peak torque", 0.8, 1.3)
    free = case.peak("qvel") * case.size("no-load over peak speed", 0.9, 1.5)
    _after_law(case.joint, lambda torque, v: max(-stall * (1 + v / free), min(stall * (1 - v / free), torque)))
    return case.has("actuator", stall_torque=stall, no_load_speed=free)


def _torque_clip(case: Case) -> set[str]:
    most = case.peak("torque") * case.size("share of the peak", 0.5, 0.9)
    _after_law(case.joint, lambda torque, v: max(-most, min(most, torque)))
    return case.has("actuator", stall_torque=most) | case.of("actuator", "saturation")


def _magnetic_saturation(case: Case) -> set[str]:
    softness = case.size("loss at the peak", 0.05, 0.4) / case.peak("torque")
    _after_law(case.joint, lambda torque, v: torque / (1 + softness * abs(torque)))
    return case.has("actuator", saturation=softness)


def _back_emf(case: Case) -> set[str]:
    emf = case.joint.damping * case.size("share of the damping", 0.1, 2.0)
    _after_law(case.joint, lambda torque, v: torque - emf * v)
    case.equivalent = {f"joint.{case.name}.damping": case.joint.damping + emf}
    return case.has("actuator", back_emf=emf)


def _slew_limit(case: Case) -> set[str]:
    rates = np.abs(np.diff(case.commands[:, case.index])) / case.period
    most = float(np.quantile(rates, 0.99)) * case.size("share of the peak rate", 0.35, 0.85)

    def shape(commands: np.ndarray, step: float) -> np.ndarray:
        goals = [0.0]
        for command in commands.tolist():
            goals.append(max(goals[-1] - most * step, min(goals[-1] + most * step, command)))
        return np.array(goals[1:])

    case.joint.shape = shape
    return case.has("actuator", slewmax=most)


def _slew_limit_with_few_listed(case: Case) -> set[str]:
    """The model has the true friction and delay, so only armature and damping can make up for the limit."""
    for name, joint, guess in zip(case.names, case.arm.joints, case.guess.joints, strict=True):
        guess.frictionloss, joint.delay = joint.frictionloss, 0.0
        for known in (f"joint.{name}.frictionloss", f"actuator.{name}.delay"):
            del case.truth[known], case.parameters[known]
    return _slew_limit(case)


def _acceleration_limit(case: Case) -> set[str]:
    """Full acceleration towards the command, or full braking once the distance left is the distance to stop."""
    rates = np.gradient(_lagged(case.commands[:, case.index], 0.03, case.period), case.period)
    most = float(np.quantile(np.abs(np.gradient(rates, case.period)), 0.99)) * case.size("share of the peak", 0.5, 1.5)

    def shape(commands: np.ndarray, step: float) -> np.ndarray:
        goals, speed = [0.0], 0.0
        for command in commands.tolist():
            left = command - goals[-1]
            speed += most * step * (1 if left > speed * abs(speed) / (2 * most) else -1)
            goals.append(goals[-1] + speed * step)
        return np.array(goals[1:])

    case.joint.shape = shape
    return case.has("actuator", accelmax=most)


def _integral_term(case: Case) -> set[str]:
    """The loop stays stable: that needs ki / kp below (kd + damping) / inertia, which is 3/s or more here."""
    case.joint.ki = case.joint.kp * case.size("ki over kp, 1/s", 0.3, 2.5)
    return case.has("actuator", ki=case.joint.ki)


def _kd_on_error(case: Case) -> set[str]:
    case.joint.kd_on_target = 1.0
    return case.has("actuator", kd_on_target=1.0)


def _clipped_target(case: Case) -> set[str]:
    errors = np.abs(case.commands - case.sound_motion.qpos)[:, case.index]
    case.joint.max_relative_target = float(np.quantile(errors, 0.99)) * case.size("share of the peak error", 0.3, 0.8)
    return case.has("actuator", max_relative_target=case.joint.max_relative_target)


def _torque_switch(case: Case) -> set[str]:
    """Of every joint, once in each three seconds. The log has it in a column that no channel is named after."""
    is_on = (case.time + case.random.uniform(0, 1.5)) % 3 < 3 - case.size("s off", 0.3, 1.2)
    for joint in case.arm.joints:
        joint.is_on = is_on
    case.other_columns["torque_enable"] = is_on
    case.signals["input.torque_on"] = "torque_enable"
    return {"input.torque_on"}


def _command_lag(case: Case) -> set[str]:
    lag = case.size("s", 0.002, 0.04)
    case.joint.shape = lambda commands, step: _lagged(commands, lag, step)
    return case.of("actuator", "lag")


def _wrong_strength(case: Case) -> set[str]:
    strength = 1 + case.size("share", 0.04, 0.3, signed=True)
    _after_law(case.joint, lambda torque, v: strength * torque)
    return case.of("actuator", "strength", *["kp"] * case.servo)


def _wrong_kp(case: Case) -> set[str]:
    case.joint.kp *= 1 + case.size("share", 0.05, 0.4, signed=True)
    return case.of("actuator", "kp", "strength")


def _torque_offset(case: Case) -> set[str]:
    offset = case.weight(case.index) * case.size("share of the weight", 0.01, 0.1, signed=True)
    _after_law(case.joint, lambda torque, v: torque + offset)
    return case.of("actuator", "offset")


def _gravity_compensation(case: Case) -> set[str]:
    """By a controller that knows the pose exactly, on every joint."""
    share = case.size("share", 0.3, 1.0)
    case.arm.gravity *= 1 - share
    case.effect = {f"body.{body}.gravcomp": share for body in BODIES[: len(case.names)]}
    return {"gravity_compensated", *case.effect}


# The structure


def _wrong_mass(case: Case) -> set[str]:
    scale = 1 + case.size("share", 0.03, 0.3, signed=True)
    case.joint.mass *= scale
    case.joint.inertia *= scale
    return case.of("body", "mass", "inertia")


def _wrong_com(case: Case) -> set[str]:
    case.joint.com *= 1 + case.size("share", 0.03, 0.25, signed=True)
    return case.of("body", "com_z", "com", "inertia")


def _cable_spring(case: Case) -> set[str]:
    stiffness = case.weight(case.index) * case.size("share of the weight per rad", 0.03, 0.4)
    rest = case.size("rest, rad", 0.02, 0.5, signed=True)
    case.joint.load = lambda q, v: stiffness * (rest - q)
    return case.of("joint", "stiffness", "springref")


def _tilted_base(case: Case) -> set[str]:
    """In the arm's plane, that is the same as a wrong zero of the first joint."""
    case.arm.tilt = case.size("rad", 0.005, 0.09, signed=True)
    case.effect = {f"body.{BODIES[0]}.tilt_y": case.arm.tilt}
    return {f"joint.{JOINTS[0]}.encoder_bias", *case.effect}


def _hard_stop(case: Case) -> set[str]:
    """The model has its stops well beyond the motion."""
    reach, inertia = case.peak("qpos"), case.joint.armature + case.joint.inertia_at_hinge
    stop, rate = reach * case.size("share of the reach", 0.5, 0.9), _CONTACT_RATE / 3  # a rubber bumper
    positions = case.sound_motion.qpos[:, case.index]
    side = 1.0 if positions.max() > -positions.min() else -1.0

    def load(q: float, v: float) -> float:
        depth = side * q - stop
        return -side * max(0.0, inertia * rate * (rate * depth + side * v)) if depth > 0 else 0.0

    case.joint.load, case.stops = load, {case.name: 2 * reach}
    return case.has("joint", **{"range_high" if side > 0 else "range_low": side * stop})


# The sensors and the settings


def _misread(case: Case, gain: float, bias: float) -> None:
    """A servo acts on the reading."""
    joint = case.joint
    joint.law = lambda goal, q, v: joint.ideal_law(goal, gain * q + bias, gain * v)
    case.sensor = lambda q, v: (gain * q + bias, gain * v)


def _encoder_bias(case: Case) -> set[str]:
    _misread(case, 1.0, case.size("rad", 0.005, 0.1, signed=True))
    return case.of("joint", "encoder_bias") | {f"signal.qpos.{case.name}.bias"}


def _encoder_gain(case: Case) -> set[str]:
    _misread(case, 1 + case.size("share", 0.01, 0.12, signed=True), 0.0)
    return {f"signal.{kind}.{case.name}.gain" for kind in ("qpos", "qvel")}


def _eccentric_encoder(case: Case) -> set[str]:
    error, phase = case.size("rad", 0.002, 0.02), case.random.uniform(0, 2 * pi)
    joint = case.joint
    joint.law = lambda goal, q, v: joint.ideal_law(goal, q + error * sin(2 * q + phase), v)
    case.sensor = lambda q, v: (q + error * np.sin(2 * q + phase), v * (1 + 2 * error * np.cos(2 * q + phase)))
    return set()


def _sensor_delay(case: Case) -> set[str]:
    """On the way to the log. With one joint, it is the same as a delay of the command."""
    late = round(case.size("s", 0.001, 0.015) / STEP)
    case.sensor = lambda q, v: (np.pad(q, (late, 0))[:-late], np.pad(v, (late, 0))[:-late])
    if len(case.names) == 1:
        case.equivalent = {f"actuator.{case.name}.delay": case.joint.delay + late * STEP}
    return {f"signal.{kind}.{case.name}.delay" for kind in ("qpos", "qvel")}


def _filtered_velocity(case: Case) -> set[str]:
    lag = case.size("s", 0.002, 0.03)
    case.logs_speed, case.sensor = True, lambda q, v: (q, _lagged(v, lag, STEP))
    return {f"signal.qvel.{case.name}.{prop}" for prop in ("lag", "delay")}


def _flipped_encoder(case: Case) -> set[str]:
    """In the log alone: a servo that read it so would run away."""
    case.sensor = lambda q, v: (-q, -v)
    return {"flipped_sign"}


def _slow_clock(case: Case) -> set[str]:
    """The stamps assume a loop that is faster than the real one.

    One joint whose speed is not logged then moves exactly as a lighter one would: times scale by c, and inertias by c².
    """
    case.clock = c = 1 - case.size("share", 0.01, 0.15)
    joint = case.joint
    if len(case.names) == 1 and not case.logs_speed:
        case.equivalent = {
            f"joint.{case.name}.armature": c**2 * (joint.armature + joint.inertia_at_hinge) - joint.inertia_at_hinge,
            f"joint.{case.name}.damping": c * (joint.damping + joint.kd) - joint.kd,
            f"actuator.{case.name}.delay": c * joint.delay,
        }
    return {"clock_rate"}


def _wrong_bound(case: Case) -> set[str]:
    pattern = FITTED[case.random.integers(len(FITTED))]
    name, prop = pattern.format(case.name), pattern.rpartition(".")[2]
    high = case.truth[name] * case.size("bound over truth", 0.3, 0.85)
    case.parameters[name] = {"bounds": [0, high]}
    if prop != "delay":
        setattr(case.guess.joints[case.index], prop, high / 2)
    return {f"at_bound:{name}"}


FAULTS: dict[str, Callable[[Case], set[str]]] = {
    "backlash_motor": partial(_backlash, link_is_read=False),
    "backlash_link": partial(_backlash, link_is_read=True),
    "elastic_motor": partial(_elastic_gear, link_is_read=False),
    "elastic_link": partial(_elastic_gear, link_is_read=True),
    "stribeck": _stribeck,
    "load_stiction": _load_stiction,
    "load_friction": _load_friction,
    "friction_by_angle": _friction_by_angle,
    "friction_at_the_ends": _friction_at_the_ends,
    "asymmetric_friction": _asymmetric_friction,
    "warming": _warming,
    "quadratic_damping": _quadratic_damping,
    "cogging": _cogging,
    "dead_band": _dead_band,
    "torque_speed_limit": _torque_speed_limit,
    "torque_clip": _torque_clip,
    "magnetic_saturation": _magnetic_saturation,
    "back_emf": _back_emf,
    "slew_limit": _slew_limit,
    "acceleration_limit": _acceleration_limit,
    "integral_term": _integral_term,
    "kd_on_error": _kd_on_error,
    "clipped_target": _clipped_target,
    "torque_switch": _torque_switch,
    "command_lag": _command_lag,
    "wrong_strength": _wrong_strength,
    "wrong_kp": _wrong_kp,
    "torque_offset": _torque_offset,
    "gravity_compensation": _gravity_compensation,
    "wrong_mass": _wrong_mass,
    "wrong_com": _wrong_com,
    "cable_spring": _cable_spring,
    "tilted_base": _tilted_base,
    "hard_stop": _hard_stop,
    "encoder_bias": _encoder_bias,
    "encoder_gain": _encoder_gain,
    "eccentric_encoder": _eccentric_encoder,
    "sensor_delay": _sensor_delay,
    "filtered_velocity": _filtered_velocity,
    "flipped_encoder": _flipped_encoder,
    "slow_clock": _slow_clock,
    "wrong_bound": _wrong_bound,
}
"""Each puts its fault into a case, and returns the cause."""
ALL_FAULTS = FAULTS | {"slew_limit_few_listed": _slew_limit_with_few_listed} | LOG_FAULTS
EFFECTS = (
    *("backlash_motor", "backlash_link", "elastic_motor", "elastic_link"),
    *("stribeck", "load_stiction", "load_friction", "friction_by_angle", "friction_at_the_ends", "quadratic_damping"),
    *("dead_band", "torque_speed_limit", "torque_clip", "magnetic_saturation", "back_emf"),
    *("slew_limit", "acceleration_limit", "gravity_compensation", "tilted_base", "hard_stop"),
    *("integral_term", "kd_on_error", "clipped_target"),
)
"""The faults that the catalogue's effects, stops and mounts describe."""
_OF_SERVOS = frozenset(
    {"dead_band", "slew_limit", "acceleration_limit", "wrong_kp", "integral_term", "kd_on_error", "clipped_target"}
    | {"slew_limit_few_listed", "idle_joint", "long_rest"}
)
