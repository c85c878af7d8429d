"""Multisines of twelve harmonics that make servo-driven joints dash at full speed, and creep in between.

The motion is designed, and the commands that bring it about come from the model's inverse dynamics. So a joint holds
its top speed flat, and creeps on while its neighbours shake it.
"""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.excite import shapes
from simtrue.excite.rehearsal import Rehearsal
from simtrue.excite.sizing import AIM

_HARMONICS, _SAMPLES = 12, 125
_CREEP = 0.07
"""The first guess of the creeping speed, as a share of the top speed."""
_PATTERNS = np.array([  # of three pulses: their places and half-widths, in periods, and their heights
    [[-0.06, 0.06, 0.5], [0.05, 0.05, 0.05], [-1, 1, 0]],
    [[-0.11, 0.0, 0.11], [0.035, 0.07, 0.035], [-1, 1, -1]],
    [[0.0, 0.5, 0.25], [0.05, 0.05, 0.05], [-1, 1, 0]],
])  # fmt: skip
_SHIFT, _CREEP_SPEED, _CREEP_PHASE = range(3)
_PLACES, _WIDTHS, _HEIGHTS = slice(3, 6), slice(6, 9), slice(9, 12)
"""An actuator's genes. Widths and the creeping speed are logarithms."""


class Pulses:
    steps = np.repeat([0.04, 0.4, 0.08, 0.012, 0.15, 0.1], [1, 1, 1, 3, 3, 3])

    def __init__(self, rehearsal: Rehearsal, band: shapes.Band) -> None:
        setup, limits = rehearsal.setup, rehearsal.limits
        self.period = (_HARMONICS + 0.5) / band[1]
        harmonics = np.arange(1, _HARMONICS + 1)
        self._harmonics = harmonics[harmonics >= min(band[0] * self.period, _HARMONICS)]
        self._phase = np.arange(_SAMPLES) / _SAMPLES
        self._model, off = setup.plant.model_at(setup.space.at(setup.space.start)), mujoco.mjtDisableBit
        self._model.opt.disableflags |= int(off.mjDSBL_CONTACT) | int(off.mjDSBL_LIMIT) | int(off.mjDSBL_EQUALITY)
        self._centre = rehearsal.start[: self._model.nq]
        actuators = range(len(rehearsal.hold))
        self._joints = np.array([setup.source.servo_joint(i) for i in actuators])
        self._gear = np.array([setup.source.gear(i) for i in actuators])
        self._bias = self._model.actuator_biasprm
        by_pd = np.isin(actuators, list(setup.source.pd))  # such a target is scaled by kp before it reaches MuJoCo
        self._gain = np.where(by_pd, -self._bias[:, 1] * self._gear, self._model.actuator_gainprm[:, 0])
        own = np.searchsorted(limits.joints, self._joints)
        self._speed = limits.velocity[own]
        self._reach = np.minimum(limits.high - limits.centre, limits.centre - limits.low)[own]

    @staticmethod
    def suits(rehearsal: Rehearsal) -> bool:
        """Whether each actuator is a plain position servo, on a joint of its own."""
        model, source = rehearsal.setup.plant.model, rehearsal.setup.source
        joints = {source.servo_joint(i) for i in range(model.nactuator)} & set(rehearsal.limits.joints)
        gains = [*model.actuator_gainprm[:, 0], *(kp for kp, _ in source.pd.values())]
        plain = np.all(model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED) and all(gains)
        return bool(plain) and len(joints) == model.nactuator

    def starts(self, tries: int, random: np.random.Generator) -> Array:
        size = (tries, len(self._joints), 1)
        places, widths, heights = np.moveaxis(_PATTERNS[random.integers(len(_PATTERNS), size=size[:2])], 2, 0)
        stretch = np.exp(random.uniform(-0.3, 0.5, size))
        places = np.where(np.abs(places) < 0.2, places * stretch, places)  # adjacent pulses stay adjacent
        creep = [np.log(_CREEP) + random.normal(0, 0.3, size), random.random(size)]
        return np.concatenate([random.random(size), *creep, places, np.log(widths * stretch), heights], axis=2)

    def shape(self, time: Array, genes: Array) -> Array:
        q, v, a = self._motion(genes)
        forces = self._forces(q, v, a) - self._forces(*np.zeros((3, 1, len(genes))))
        commands = (forces / self._gear - self._gear * (self._bias[:, 1] * q + self._bias[:, 2] * v)) / self._gain
        in_band = commands.mean(axis=0) + self._waves(time / self.period, self._spectrum(commands))
        return np.asarray(in_band * shapes.soft(time))

    def _motion(self, genes: Array) -> tuple[Array, Array, Array]:
        """Position from the centre, velocity and acceleration: (sample, actuator), over one period."""
        phase = self._phase[:, None] - genes[:, _SHIFT]
        away = (phase[..., None] - genes[:, _PLACES] + 0.5) % 1 - 0.5
        pulses = np.sum(genes[:, _HEIGHTS] * np.exp(-((away / np.exp(genes[:, _WIDTHS])) ** 4)), axis=2)
        creep = np.exp(genes[:, _CREEP_SPEED]) * np.tanh(5 * np.sin(2 * np.pi * (phase - genes[:, _CREEP_PHASE])))
        speed = self._spectrum(np.clip(pulses + creep, -1, 1))
        spin = 2j * np.pi * self._harmonics[:, None] / self.period
        q, v, a = (self._waves(self._phase, speed * spin**power) for power in (-1, 0, 1))
        q = q - (q.max(axis=0) + q.min(axis=0)) / 2
        scale = AIM / np.maximum(np.abs(v).max(axis=0) / self._speed, q.max(axis=0) / self._reach)
        return scale * q, scale * v, scale * a

    def _forces(self, q: Array, v: Array, a: Array) -> Array:
        """What the joints need for this motion, with all else held still."""
        model, data = self._model, mujoco.MjData(self._model)
        places, dofs, forces = model.jnt_qposadr[self._joints], model.jnt_dofadr[self._joints], np.empty_like(q)
        data.qpos = self._centre
        for k, pose in enumerate(self._centre[places] + q):
            data.qpos[places], data.qvel[dofs], data.qacc[dofs] = pose, v[k], a[k]
            mujoco.mj_inverse(model, data)
            forces[k] = data.qfrc_inverse[dofs]
        return forces

    def _spectrum(self, samples: Array) -> Array:
        return np.asarray(np.fft.rfft(samples, axis=0)[self._harmonics] * 2 / _SAMPLES)

    def _waves(self, phase: Array, spectrum: Array) -> Array:
        return np.asarray((np.exp(2j * np.pi * phase[:, None] * self._harmonics) @ spectrum).real)
