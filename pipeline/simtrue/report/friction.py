"""The torque that each joint's friction must have given, beside the fitted law. People judge an actuator model by it.

At moments of the fit data, with the motion from a parabola through the logged positions,

    friction = the motor's torque - (M(q) a + c(q, v) + springs).

Each plot varies one of speed, load and angle. Its points are partial residuals: the law at the usual values of the
other two, plus what the law leaves at that moment.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Any

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.catalogue.fields import fields_of
from simtrue.problem.experiment import Experiment
from simtrue.problem.moments import KERNEL, Sample, samples_of
from simtrue.sim import drive_starts
from simtrue.sim.drives import Drives, Inputs, Wiring
from simtrue.sim.effects.base import Signals
from simtrue.sim.effects.chain import Chain, Draws
from simtrue.sim.effects.gear import Gear
from simtrue.sim.logged_commands import LoggedCommands
from simtrue.sim.replay import Replay
from simtrue.sim.simulator import Controls
from simtrue.sim.wiring import wire

_MOMENTS = 300
_FEWEST_MOMENTS = 20
_CURVE_POINTS = 80
_MOVING = 0.05
"""Of a joint's top speed. Below that, the sign of its friction is unknown."""


@dataclass(frozen=True)
class _Torques:
    """Each is (moment, joint), averaged over the moment as its acceleration is."""

    motor: Array
    law: Array
    """What opposes the motion."""


def plots(experiment: Experiment, values: dict[str, float], has_contacts: bool) -> list[dict[str, Any]]:
    """One for each joint. None where other forces or parts of the motion are unknown."""
    model = experiment.plant.model
    logged = {channel.state for channel in experiment.outputs.channels}
    is_seen = model.njnt == model.nq and all(("qpos", k) in logged for k in range(model.nq))
    is_plain = model.nu and model.na == len(experiment.plant.filters) and len(experiment.plants.by_file) == 1
    if has_contacts or not is_seen or not is_plain or experiment.plants.runs_user_code:
        return []
    samples = samples_of(experiment, _MOMENTS, with_commands=False)
    if len(samples) < _FEWEST_MOMENTS:
        return []

    own = experiment.conditions.per_window({n: np.array([x]) for n, x in values.items()}, [s.log for s in samples], 1)
    wiring = wire(experiment.catalogue, own, experiment.structure.residuals, also=range(model.njnt))
    assert wiring
    wiring = wiring._replace(links=[link for link in wiring.links if not isinstance(link.effect, Gear)])
    if wiring.hidden:  # an integral, whose torque no single moment tells
        return []
    torques, ctrl = _torques(experiment, wiring, samples, own)
    needed, by_mujoco = _needed(experiment, samples, own, ctrl)
    motor = np.where(wiring.motors["is_opaque"], by_mujoco, torques.motor)
    at = {
        "speed": np.array([sample.qvel for sample in samples]),
        "load": np.abs(motor),
        "angle": np.array([sample.qpos for sample in samples]),
    }
    curves = _Curves(wiring, values, experiment.plant.dt, at)
    residuals = motor - needed - torques.law
    return [curves.of_joint(model, j, residuals[:, j]) for j in range(model.njnt)]


def _torques(experiment: Experiment, wiring: Wiring, samples: list[Sample], values: Values) -> tuple[_Torques, Array]:
    """And `ctrl`."""
    plant = replace(experiment.plant, effects=wiring)
    span = float(np.median([sample.window.duration for sample in samples]))
    dt = span / len(KERNEL)
    middles = [sample.window.start + sample.window.duration / 2 for sample in samples]
    lead = plant.staggers_velocity * plant.dt / 2  # in the fit, a step's whole command acts at the step's start
    commands = LoggedCommands([sample.window.segment for sample in samples], np.add(middles, lead - span / 2).tolist())
    replay = Replay(plant, commands, values, 1, dt, len(KERNEL))
    controls = replay.controls()
    drives = Drives(np, wiring, {**values, **{name: gain[:, 0] for name, gain in controls.pd_gains.items()}}, dt)
    in_loop = np.array([plant.source.sole_actuators.get(joint) in plant.source.pd for joint in wiring.joints])
    position, velocity, acceleration = (
        np.array([getattr(s, key) for s in samples]) for key in ("qpos", "qvel", "qacc")
    )

    def inputs(sent: Controls, step: int) -> Inputs:
        assert sent.command is not None and sent.gain is not None
        ctrl, command, gain = (x[:, step, wiring.controls] for x in (sent.ctrl, sent.command, sent.gain))
        time = (step + 0.5) * dt - span / 2
        motion = position + velocity * time + acceleration * time**2 / 2, velocity + acceleration * time
        torque_on = 1.0 if sent.torque_on is None else sent.torque_on[:, step, wiring.controls]
        feedforward = in_loop * (ctrl - gain * command)
        return Inputs(np.where(in_loop, command, ctrl), *motion, 0.0, feedforward, torque_on=torque_on)

    early = None
    if past := replay.past_of_effects():
        early = drive_starts.at_the_command(drives, inputs(past, 0))
        for step in range(past.ctrl.shape[1]):
            early = drives.follow(early, inputs(past, step))
    state = drive_starts.after(drives, early, inputs(controls, 0))
    motor = law = np.zeros(position.shape)
    for step, weight in enumerate(KERNEL):
        now = inputs(controls, step)
        state, outputs = drives.step(state, now)
        motor = motor + weight * (outputs.plain_torque + outputs.applied)
        law = law + weight * (outputs.frictionloss * np.sign(now.velocity) + outputs.damping * now.velocity)
    return _Torques(motor, law), np.tensordot(KERNEL, controls.ctrl, (0, 1))


def _needed(experiment: Experiment, samples: list[Sample], values: Values, ctrl: Array) -> tuple[Array, Array]:
    """(moment, joint): the torque that the motion takes without friction, and that of MuJoCo's own actuators."""
    model = copy.copy(experiment.plant.model)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_LIMIT | mujoco.mjtDisableBit.mjDSBL_CONTACT)
    data = mujoco.MjData(model)
    found = []
    for k, sample in enumerate(samples):
        if k == 0 or sample.log != samples[k - 1].log:
            experiment.catalogue.write(fields_of(model), {name: column[k : k + 1] for name, column in values.items()})
            mujoco.mj_setConst(model, data)
            model.dof_frictionloss[:] = model.dof_damping[:] = 0.0
        data.qpos, data.qvel, data.qacc, data.ctrl = sample.qpos, sample.qvel, sample.qacc, ctrl[k]
        data.act = ctrl[k, model.actuator_ctrladr[list(experiment.plant.filters)]]
        mujoco.mj_inverse(model, data)
        mujoco.mj_fwdActuation(model, data)
        found.append([data.qfrc_inverse.copy(), data.qfrc_actuator.copy()])
    needed, actuators = np.swapaxes(found, 0, 1)
    return needed, actuators


class _Curves:
    """The law along each of speed, load and angle, with the other two at their usual values."""

    def __init__(self, wiring: Wiring, values: dict[str, float], dt: float, at: dict[str, Array]) -> None:
        draws = Draws(np, {name: np.array([value]) for name, value in values.items()}, wiring.defaults)
        self._passive = draws.tables({prop: wiring.motors[prop] for prop in ("frictionloss", "damping", "armature")})
        self._chain = Chain([link for link in wiring.after_motor if link.effect.is_friction], draws, dt)
        self._at = at
        self._usual = {name: np.median(np.abs(x) if name == "speed" else x, axis=0) for name, x in at.items()}
        self._grids = {name: np.linspace(x.min(axis=0), x.max(axis=0), _CURVE_POINTS) for name, x in at.items()}
        self._on_grid = {name: self._law(name, grid) for name, grid in self._grids.items()}
        self._at_moments = {name: self._law(name, x) for name, x in at.items()}

    def of_joint(self, model: mujoco.MjModel, j: int, residuals: Array) -> dict[str, Any]:
        slides = model.jnt_type[j] == mujoco.mjtJoint.mjJNT_SLIDE
        length, force = ("m", "N") if slides else ("rad", "N m")
        speed = self._at["speed"][:, j]
        moves = np.abs(speed) > _MOVING * np.abs(speed).max()
        panels = {}
        for name, unit in {"speed": f"{length}/s", "load": force, "angle": length}.items():
            shown, sign = (slice(None), 1.0) if name == "speed" else (moves, np.sign(speed))
            points = self._at_moments[name][:, j] + sign * residuals
            panels[name] = {
                "quantity": "position" if slides and name == "angle" else name,
                "unit": unit,
                "points": [self._at[name][shown, j], points[shown]],
                "law": [self._grids[name][:, j], self._on_grid[name][:, j]],
            }
        return {"name": model.joint(j).name or f"joint {j}", "unit": force, "panels": panels}

    def _law(self, name: str, x: Array) -> Array:
        at = {key: np.broadcast_to(usual, x.shape) for key, usual in self._usual.items()} | {name: x}
        friction, damping, armature = self._passive.values()
        signals = Signals(None, at["angle"], at["speed"], at["load"], friction, damping, armature)
        _, after = self._chain.step(self._chain.initial_state(signals), signals)
        direction = np.sign(x) if name == "speed" else 1.0
        return np.asarray(after.friction * direction + after.damping * at["speed"])
