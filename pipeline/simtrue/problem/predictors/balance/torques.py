"""The torque that each joint passes on to its link, by the drives' own laws along the logged motion.

The laws are those of the model as MuJoCo steps it, so that the fitted values suit the twin. A step from t holds the
command's mean over the next dt, which is as if that came dt/2 early. Its velocity is that of t - dt/2 where a force is
explicit, and of t + dt/2 where it is implicit.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.logs.walks.cells import CELL, CELLS_PER_ROW, ROW, TAPS
from simtrue.logs.walks.pilot import direction
from simtrue.logs.walks.tree import BASE
from simtrue.names import ParameterName
from simtrue.problem.packs import Pack
from simtrue.problem.predictors.rollout import GEAR_PROPERTIES
from simtrue.sim.drives import Drives, Inputs, Wiring
from simtrue.sim.logged_commands import LoggedCommands
from simtrue.sim.plant import Plant
from simtrue.sim.replay import Replay
from simtrue.sim.simulator import Controls, steps_with_new_gains


@dataclass(frozen=True)
class JointTorques:
    """Each is (joint, variant, window, cell)."""

    net: Array
    """After the joint's friction, damping, armature and spring."""
    motor: Array
    command: Array


class PackMotion:
    """The joints' motion under the rows of a pack's windows. The arrays are (cell, 1, window, joint)."""

    def __init__(self, pack: Pack, plant: Plant) -> None:
        self.cells = (pack.elapsed.shape[1] - 1) * CELLS_PER_ROW + TAPS
        self.first_rows = []
        """Of each window, in its walk."""
        tables = []
        for window in pack.windows:
            walk = window.segment.walk
            assert walk
            self.first_rows.append(round((window.start - walk.kinematics.start - CELL * TAPS / 2) / ROW))
            motion = walk.kinematics
            cells = np.minimum(self.first_rows[-1] * CELLS_PER_ROW + np.arange(self.cells), len(motion) - 1)
            noise = np.broadcast_to(motion.speed_noise, (self.cells, len(motion.speed_noise)))
            tables.append([motion.positions[cells], motion.speeds[cells], motion.accelerations[cells], noise])
        self.positions, speeds, self.accelerations, noise = np.transpose(tables, (1, 2, 0, 3))[:, :, None].copy()

        option = plant.model.opt
        half_step = plant.dt / 2 * plant.staggers_velocity
        is_euler = option.integrator == mujoco.mjtIntegrator.mjINT_EULER
        damps_explicitly = is_euler and option.disableflags & int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)
        before, after = speeds - half_step * self.accelerations, speeds + half_step * self.accelerations
        self.motor_speeds = before if is_euler else after
        self.damper_speeds = before if damps_explicitly else after
        self.directions = direction(after, noise)

        starts = [window.start - CELL * TAPS / 2 + half_step for window in pack.windows]
        self.commands = LoggedCommands([window.segment for window in pack.windows], starts)


def is_modelled(name: str) -> bool:
    """A gear's twist is a state that no sensor shows, so a walk takes every gear as rigid."""
    return ParameterName(name).prop not in (*GEAR_PROPERTIES, "gear_damping")


def joint_torques(
    plant: Plant, wiring: Wiring, motion: PackMotion, values: Values, variants: int, random: np.random.Generator | None
) -> JointTorques:
    """Each of `values` is (variant × window,). The `wiring` is of every joint, in order."""
    windows = len(motion.commands)
    values = {"": np.zeros(variants * windows), **values}
    replay = Replay(replace(plant, effects=wiring), motion.commands, values, variants, CELL, motion.cells)
    controls = replay.controls()

    def by_simulation(table: Array) -> Array:
        return np.broadcast_to(table, (motion.cells, variants, *table.shape[2:])).reshape(
            motion.cells, len(values[""]), -1
        )

    command, feedforward = _inputs(controls, wiring)
    noise = random.standard_normal(command.shape) if random and wiring.is_random else np.zeros((motion.cells, 1, 1))
    inputs = (
        command,
        by_simulation(motion.positions),
        by_simulation(motion.motor_speeds),
        0 * noise,
        feedforward,
        noise,
    )
    motor, load, friction, damping, armature = _through_drives(replay, wiring, controls, inputs).reshape(
        5, motion.cells, variants, windows, -1
    )

    net = motor + load
    net -= friction * motion.directions
    net -= damping * motion.damper_speeds
    net -= armature * motion.accelerations
    fields = plant.fields_at(
        {name: x for name, x in values.items() if name.endswith((".stiffness", ".springref"))}, variants * windows
    )
    stiffness = fields.get("jnt_stiffness", plant.model.jnt_stiffness[None])[:, 1:]
    if stiffness.any():
        rest = fields.get("qpos_spring", plant.model.qpos_spring[None])[:, BASE + 1 :]
        net -= (stiffness * (inputs[1] - rest)).reshape(net.shape)
    return JointTorques(*(x.reshape(net.shape).transpose(3, 1, 2, 0) for x in (net, motor, command)))


def _inputs(controls: Controls, wiring: Wiring) -> tuple[Array, Array]:
    """The commands, and what PD loops add to them, as (cell, simulation, joint)."""
    assert controls.command is not None and controls.gain is not None
    feedforward = controls.ctrl - controls.gain * controls.command
    return controls.command.swapaxes(0, 1)[..., wiring.controls], feedforward.swapaxes(0, 1)[..., wiring.controls]


def _through_drives(replay: Replay, wiring: Wiring, controls: Controls, inputs: tuple[Array, ...]) -> Array:
    """(motor's torque, other torque, friction, damping, armature; cell; simulation; joint).

    Drives without a state take all the cells in one call, or all up to the next change of a logged gain.
    """
    cells = len(inputs[0])
    new_gains = {0, *steps_with_new_gains(controls.pd_gains)}
    past = replay.past_of_effects()
    edges = range(cells + 1) if past or wiring.is_random else [*sorted(new_gains), cells]

    outputs = np.empty((5, *inputs[0].shape))
    for first, end in pairwise(edges):
        now = Inputs(*(x[first:end] for x in inputs))
        if first in new_gains:
            gains = {name: gain[:, first] for name, gain in controls.pd_gains.items()}
            drives = Drives(np, wiring, {**replay.values, **gains}, CELL)
        if not first:
            commands, feedforwards = _inputs(past or controls, wiring)
            state = drives.initial_state(
                Inputs(commands[:1], now.position[:1], now.velocity[:1], feedforward=feedforwards[:1])
            )
            for k in range(len(commands) if past else 0):
                state = drives.follow(
                    state, now._replace(command=commands[k : k + 1], feedforward=feedforwards[k : k + 1])
                )
        state, out = drives.step(state, now)
        others = out.applied - out.torque + out.plain_torque
        for table, x in zip(outputs, (out.torque, others, out.frictionloss, out.damping, out.armature), strict=True):
            table[first:end] = x
    return outputs
