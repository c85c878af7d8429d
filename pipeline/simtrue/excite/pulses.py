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
from simtrue.excite.sizing import TARGET_USE

_HARMONICS = 12
"""The period is chosen so that this many of its harmonics lie below the top of the band."""
_SAMPLES = 125
"""Per period, for the inverse dynamics: about ten in a cycle of the highest harmonic."""
_PULSE_FLATNESS = 4
"""The exponent of a pulse's bell. A Gaussian has 2; more gives the flat top that holds the speed."""
_CREEP_SQUARENESS = 5
"""The gain in tanh(gain × sine). It makes the creep a square wave, of one speed, with smooth reversals."""

# An actuator's genes. Places, widths and phases are in periods; speeds and heights are shares of the top speed.
_SHIFT = 0
_LOG_CREEP_SPEED = 1
_CREEP_PHASE = 2
_PLACES = slice(3, 6)
_LOG_WIDTHS = slice(6, 9)
_HEIGHTS = slice(9, 12)

_FIRST_PULSES = np.array([
    # places             half-widths           heights
    [[-0.06, 0.06, 0.5], [0.05, 0.05, 0.05],   [-1, 1, 0]],   # out, and straight back
    [[-0.11, 0.0, 0.11], [0.035, 0.07, 0.035], [-1, 1, -1]],  # to one side, across, and back
    [[0.0, 0.5, 0.25],   [0.05, 0.05, 0.05],   [-1, 1, 0]],   # out, and back half a period later
])  # fmt: skip
"""The patterns of three pulses that a search starts from."""
_FIRST_LOG_STRETCH = (-0.3, 0.5)
"""The span of the logarithm of the factor by which a first pattern is widened, so that the starts differ."""
_ADJACENT = 0.2
"""Pulses this near to a pattern's origin touch each other. Their places stretch with their widths, so they still do."""
_FIRST_CREEP = 0.07
_FIRST_CREEP_SCATTER = 0.3
"""The first guess of the creeping speed, as a share of the top speed, and the standard deviation of its logarithm."""


class Pulses:
    """The family of such signals, for a rehearsal that it `suits`."""

    steps = np.array([
        0.04, 0.4, 0.08,      # the shift, the creep's speed and its phase
        0.012, 0.012, 0.012,  # places
        0.15, 0.15, 0.15,     # widths
        0.1, 0.1, 0.1,        # heights
    ])  # fmt: skip

    def __init__(self, rehearsal: Rehearsal, band: shapes.Band) -> None:
        source = rehearsal.experiment.source
        limits = rehearsal.limits
        low_hertz, high_hertz = band
        self.period = (_HARMONICS + 0.5) / high_hertz
        harmonics = np.arange(1, _HARMONICS + 1)
        self._harmonics = harmonics[harmonics >= min(low_hertz * self.period, _HARMONICS)]
        self._phase = np.arange(_SAMPLES) / _SAMPLES

        self._model = _unconstrained_model(rehearsal)
        self._centre = rehearsal.start[: self._model.nq]
        actuators = range(len(rehearsal.hold))
        self._joints = np.array([source.servo_joint(i) for i in actuators])
        self._gear = np.array([source.gear(i) for i in actuators])
        self._position_bias = self._model.actuator_biasprm[:, 1]
        self._velocity_bias = self._model.actuator_biasprm[:, 2]
        under_pd = np.isin(actuators, list(source.pd))  # such a target is scaled by kp before it reaches MuJoCo
        self._gain = np.where(under_pd, -self._position_bias * self._gear, self._model.actuator_gainprm[:, 0])

        driven = np.searchsorted(limits.joints, self._joints)
        self._max_speed = limits.velocity[driven]
        self._reach = np.minimum(limits.high - limits.centre, limits.centre - limits.low)[driven]

    @staticmethod
    def suits(rehearsal: Rehearsal) -> bool:
        """Whether each actuator is a plain position servo, on a joint of its own."""
        model = rehearsal.experiment.plant.model
        source = rehearsal.experiment.source
        servoed_joints = {source.servo_joint(i) for i in range(model.nactuator)} & set(rehearsal.limits.joints)
        has_fixed_gains = bool(np.all(model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED))
        has_no_zero_gain = all(model.actuator_gainprm[:, 0]) and all(kp for kp, _ in source.pd.values())
        return has_fixed_gains and has_no_zero_gain and len(servoed_joints) == model.nactuator

    def starts(self, candidates: int, random: np.random.Generator) -> Array:
        """(candidate, actuator, gene): one of the first patterns each, stretched and shifted at random."""
        actuators = len(self._joints)
        one_gene = (candidates, actuators, 1)
        chosen = _FIRST_PULSES[random.integers(len(_FIRST_PULSES), size=(candidates, actuators))]
        places, widths, heights = np.moveaxis(chosen, 2, 0)
        stretch = np.exp(random.uniform(*_FIRST_LOG_STRETCH, one_gene))
        places = np.where(np.abs(places) < _ADJACENT, places * stretch, places)
        log_widths = np.log(widths * stretch)
        log_creep_speed = np.log(_FIRST_CREEP) + random.normal(0, _FIRST_CREEP_SCATTER, one_gene)
        creep_phase = random.random(one_gene)
        shift = random.random(one_gene)
        return np.concatenate([shift, log_creep_speed, creep_phase, places, log_widths, heights], axis=2)

    def shape(self, time: Array, genes: Array) -> Array:
        """(time, actuator): the commands u, less those of the centre pose, that give the designed motion.

        A servo's torque at its joint is τ = gear (gain u + gear (b₁ q + b₂ v)), where b is MuJoCo's `biasprm`.
        That is solved for u, with τ from the inverse dynamics, and the harmonics outside the band are dropped.
        """
        q, v, a = self._motion(genes)
        at_rest = np.zeros((1, len(genes)))
        torques = self._inverse_dynamics(q, v, a) - self._inverse_dynamics(at_rest, at_rest, at_rest)
        feedback = self._gear * (self._position_bias * q + self._velocity_bias * v)
        commands = (torques / self._gear - feedback) / self._gain
        in_band = commands.mean(axis=0) + self._synthesize(time / self.period, self._spectrum(commands))
        return np.asarray(in_band * shapes.soft_envelope(time))

    def _motion(self, genes: Array) -> tuple[Array, Array, Array]:
        """Position from the centre, velocity and acceleration: (sample, actuator), over one period.

        They are scaled until the speed or the reach comes to the target share of its limit.
        """
        velocity_spectrum = self._spectrum(self._velocity_profile(genes))
        derivative = 2j * np.pi * self._harmonics[:, None] / self.period
        q = self._synthesize(self._phase, velocity_spectrum * derivative**-1)
        v = self._synthesize(self._phase, velocity_spectrum)
        a = self._synthesize(self._phase, velocity_spectrum * derivative)
        q = q - (q.max(axis=0) + q.min(axis=0)) / 2
        use = np.maximum(np.abs(v).max(axis=0) / self._max_speed, q.max(axis=0) / self._reach)
        scale = TARGET_USE / use
        return scale * q, scale * v, scale * a

    def _velocity_profile(self, genes: Array) -> Array:
        """(sample, actuator), within ±1: Σ height exp(-((φ - place) / width)⁴) + creep tanh(5 sin 2π(φ - φ₀))."""
        phase = self._phase[:, None] - genes[:, _SHIFT]
        from_pulse = (phase[..., None] - genes[:, _PLACES] + 0.5) % 1 - 0.5
        bells = np.exp(-((from_pulse / np.exp(genes[:, _LOG_WIDTHS])) ** _PULSE_FLATNESS))
        dashes = np.sum(genes[:, _HEIGHTS] * bells, axis=2)
        direction = np.tanh(_CREEP_SQUARENESS * np.sin(2 * np.pi * (phase - genes[:, _CREEP_PHASE])))
        creep = np.exp(genes[:, _LOG_CREEP_SPEED]) * direction
        return np.asarray(np.clip(dashes + creep, -1, 1))

    def _inverse_dynamics(self, q: Array, v: Array, a: Array) -> Array:
        """(sample, actuator): the torques that the joints need for this motion, with all other joints at rest."""
        model = self._model
        positions = model.jnt_qposadr[self._joints]
        dofs = model.jnt_dofadr[self._joints]
        data = mujoco.MjData(model)
        data.qpos = self._centre
        torques = np.empty_like(q)
        for k in range(len(q)):
            data.qpos[positions] = self._centre[positions] + q[k]
            data.qvel[dofs] = v[k]
            data.qacc[dofs] = a[k]
            mujoco.mj_inverse(model, data)
            torques[k] = data.qfrc_inverse[dofs]
        return torques

    def _spectrum(self, samples: Array) -> Array:
        """(harmonic, actuator): the complex amplitudes cₖ of the harmonics in the band, from one period."""
        return np.asarray(np.fft.rfft(samples, axis=0)[self._harmonics] * 2 / _SAMPLES)

    def _synthesize(self, phase: Array, spectrum: Array) -> Array:
        """(phase, actuator): Re Σₖ cₖ exp(2πi k φ), with φ in periods."""
        return np.asarray((np.exp(2j * np.pi * phase[:, None] * self._harmonics) @ spectrum).real)


def _unconstrained_model(rehearsal: Rehearsal) -> mujoco.MjModel:
    """The rehearsal's model without contacts, stops and equalities, whose forces the motors need not supply."""
    experiment = rehearsal.experiment
    model = experiment.plant.model_at(experiment.space.at(experiment.space.start))
    disable = mujoco.mjtDisableBit
    model.opt.disableflags |= int(disable.mjDSBL_CONTACT) | int(disable.mjDSBL_LIMIT) | int(disable.mjDSBL_EQUALITY)
    return model
