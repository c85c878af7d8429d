"""Playing commands on the model: how near they come to each limit, and what they would tell about the parameters."""

from __future__ import annotations

import copy
import dataclasses
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.excite.limits import limits_of
from simtrue.identify import horizon
from simtrue.identify.problem import Problem
from simtrue.identify.rollout import roll
from simtrue.identify.setup import Setup
from simtrue.identify.space import Space
from simtrue.identify.weights import Noise
from simtrue.identify.windows import Window, cut, pack, whole
from simtrue.intervals import jackknife
from simtrue.job import Job
from simtrue.logs.data import Aligned, Sampling, Segment, Series
from simtrue.manifest import Manifest
from simtrue.model.rig import rigged

_SETTLE = 1.0
"""Seconds for which the robot holds the centre pose before the signal begins."""
_LOG = "excitation"


@dataclass(frozen=True)
class Motion:
    time: Array
    state: Array
    """qpos, qvel and act at each physics step."""
    use: dict[str, Array]
    """Per joint, the share of its `position` and `velocity` limits that it reached; per actuator, of its `force`."""
    collides: float | None
    """When a new contact was first made."""
    diverged: bool


class Rehearsal:
    def __init__(self, job: Job, time: Array, manifest: Manifest | None) -> None:
        """With an accepted manifest, the model has its values, and its channels are taken to be the logged ones."""
        source = rigged(job.bundle.lean, job.settings.rig)[1]
        self.time, self.limits, self.manifest = time, limits_of(source, job.settings.excite), manifest
        self.commands = [c for c in source.channels.values() if c.field == "ctrl" and not c.optional]
        if len(self.commands) != source.model.nactuator or not self.commands or not self.limits.joints:
            raise InputError(
                f"{job.settings.model} needs actuators with one command each, and hinge or slide joints, to be excited."
            )
        if any(np.isnan(gains[0]) for gains in source.pd.values()):
            raise InputError("params.yaml, rig.pd: the gains that the signal will be played with are needed. Give kp.")
        known = manifest.parameters if manifest else {}
        wanted = [
            p.removeprefix("signal.").rpartition(".")[0] for p in job.settings.parameters if p.startswith("signal.")
        ]
        named = {name for pattern in wanted if pattern != "*" for name in patterns.select(pattern, source.channels)}
        defaults = {f"qpos.{name}" for name in self.limits.names} | named
        measured = [
            n
            for n, c in source.channels.items()
            if not c.is_command and (n in defaults or f"signal.{n}.noise" in known)
        ]
        rough = [job.settings.excite.noise * (20 if n.startswith("qvel") else 1) for n in measured]
        sigma = [known.get(f"signal.{n}.noise", {}).get("value") or x for n, x in zip(measured, rough, strict=True)]
        self.noise = Noise(np.array(sigma), np.ones(len(measured)))
        sampling = dict.fromkeys(measured, Sampling(float(time[1]), 0.0, 0.0, 0.0))
        blank = Segment(_LOG, time, np.zeros((len(time), len(measured))), {})
        aligned = Aligned((_LOG,), tuple(measured), np.ones(len(measured)), {}, (blank,), (), sampling, ())
        job = dataclasses.replace(job, settings=job.settings.model_copy(update={"conditions": {}}))
        self.setup = Setup(job, aligned)
        around = {name: entry["value"] for name, entry in known.items()}
        self.setup.space = Space(
            self.setup.space.parameters, around if around.keys() >= self.setup.space.parameters.keys() else {}
        )
        self.hold, self.start, self._contacts = self._centre()
        self._stride: int | None = None

    def _centre(self) -> tuple[Array, Array, int]:
        """The commands that hold the centre pose, the state that they settle to, and how many contacts that has."""
        source, model = self.setup.source, self.setup.plant.model
        data = mujoco.MjData(model)
        data.qpos = model.key_qpos[0] if model.nkey else model.qpos0
        data.qpos[model.jnt_qposadr[self.limits.joints]] = self.limits.centre
        mujoco.mj_forward(model, data)
        hold = np.zeros(model.nactuator)
        for i in range(model.nactuator):
            if (joint := source.servo_joint(i)) is not None:
                hold[i] = data.qpos[model.jnt_qposadr[joint]] * (1.0 if i in source.pd else source.gear(i))
            elif (joint := source.driven_joint(i)) is not None and model.actuator_gaintype[
                i
            ] == mujoco.mjtGain.mjGAIN_FIXED:
                load = (data.qfrc_bias - data.qfrc_passive)[model.jnt_dofadr[joint]]
                hold[i] = load / source.gear(i) / model.actuator_gainprm[i, 0]
        state = np.concatenate([data.qpos, data.qvel, data.act])
        fields, _ = self._roll(np.tile(hold, (len(self.time), 1)), state, round(_SETTLE / model.opt.timestep))
        settled = np.concatenate([fields[name][-1] for name in ("qpos", "qvel", "act")])
        floats = len(self.limits.joints) < model.njnt
        return hold, settled, int(fields["ncon"].max() if floats else data.ncon)

    def without_force_limit(self) -> list[str]:
        return [self.setup.plant.actuators[i] for i in np.flatnonzero(np.isinf(self.limits.force).any(axis=1))]

    def shortened(self, seconds: float) -> Rehearsal:
        other = copy.copy(self)
        other.time = self.time[self.time <= seconds]
        return other

    def _segment(self, commands: Array) -> Segment:
        held = {
            channel.name: Series(self.time, column) for channel, column in zip(self.commands, commands.T, strict=True)
        }
        return Segment(_LOG, self.time, self.setup.aligned.fit[0].measured[: len(self.time)], held)

    def _roll(self, commands: Array, start: Array, steps: int) -> tuple[dict[str, Array], bool]:
        setup = self.setup
        [one] = pack(setup, [Window(self._segment(commands), 0, 3)])
        values = setup.per_window(setup.space.values(setup.space.start[None]), one.logs, 1)
        moved = roll(
            setup,
            one,
            values,
            start[None, None],
            ("qpos", "qvel", "act", "actuator_force", "ncon"),
            setup.plant.dt,
            steps,
        )
        return {name: array[0] for name, array in moved.fields.items()}, bool(moved.failed[0])

    def play(self, commands: Array) -> Motion:
        model, limits, dt = self.setup.plant.model, self.limits, self.setup.plant.dt
        fields, diverged = self._roll(commands, self.start, int(self.time[-1] / dt) + 2)
        position = fields["qpos"][:, model.jnt_qposadr[limits.joints]]
        use = {
            "position": _share(position, limits.low, limits.high),
            "velocity": np.abs(fields["qvel"][:, model.jnt_dofadr[limits.joints]]).max(axis=0) / limits.velocity,
            "force": _share(fields["actuator_force"], *limits.force.T),
        }
        source = self.setup.source.model
        for i, channel in enumerate(self.commands):
            if source.actuator_ctrllimited[channel.index] and i not in self.setup.source.pd:
                use["force"][i] = max(
                    use["force"][i], _share(commands[:, i], *source.actuator_ctrlrange[channel.index])
                )
        hits = np.flatnonzero(fields["ncon"] > self._contacts)
        state = np.hstack([fields[name] for name in ("qpos", "qvel", "act")])
        return Motion(np.arange(len(state)) * dt, state, use, float(hits[0] * dt) if len(hits) else None, diverged)

    def half_widths(self, commands: Array, motion: Motion, caution: float) -> Array:
        """Each parameter's 95% interval, as a fit under white sensor noise would report it.

        This is the jackknife's mean, from each block's Fisher information, plus `caution` times its standard deviation.
        Information that lies in only a few blocks thus counts for less.
        """
        setup, space = self.setup, self.setup.space
        windows = cut(whole([self._segment(commands)]), horizon.lengths(setup)[-1])
        starts = motion.state[[round(window.start / setup.plant.dt) for window in windows]]
        problem = Problem(setup, windows, space.start, starts, stride=self._stride or 1)
        if self._stride is None:
            self._stride = problem.jacobian.stride = problem.jacobian.longest_stride(space.start)
        blocks = problem.linearize(problem.flawless(space.start), self.noise).eliminate()[0]
        hessians = jackknife.grouped(blocks, jackknife.grouping(len(windows))).hessians
        repeats = setup.aligned.fit[0].duration / self.time[-1]  # a shortened signal stands for the whole
        count, slopes = repeats * len(hessians), space.slopes(space.start)
        precision = space.prior(space.start)[1] + self._known()
        total = repeats * hessians.sum(axis=0) + np.diag(precision)
        without = jackknife.solve(total - hessians, slopes.T)
        shares = (
            np.sum(without * (hessians @ without), axis=1) * (count - 1) / count * jackknife.student(round(count)) ** 2
        )
        left_open = 1.96**2 * precision @ jackknife.solve(total, slopes.T) ** 2
        chance = np.sqrt(2 * repeats * np.sum(shares**2, axis=0))
        return np.asarray(np.sqrt(repeats * shares.sum(axis=0) + left_open + caution * chance))

    def _known(self) -> Array:
        """The precision that the manifest already has, so that a design aims at the rest."""
        space, entries = self.setup.space, self.manifest.parameters if self.manifest else {}
        precision = np.zeros(len(space))
        for j, coordinate in enumerate(space.coordinates):
            entry = entries.get(coordinate.moves[0], {})
            if entry.get("interval") and not space.parameters[coordinate.moves[0]].is_moment:
                half = max(abs(edge - entry["value"]) for edge in entry["interval"])
                precision[j] = (1.96 * coordinate.scale / max(half, 1e-9 * coordinate.scale)) ** 2
        return precision


def _share(values: Array, low: Array, high: Array) -> Array:
    """How far values go from their first towards a limit; 1 is on it. A start past a limit is infinite."""
    first = values[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.maximum((values.max(axis=0) - first) / (high - first), (first - values.min(axis=0)) / (first - low))
    return np.where((low < first) & (first < high), shares, np.inf)
