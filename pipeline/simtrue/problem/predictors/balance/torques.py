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
from simtrue.logs.walks.cells import CELL, CELLS_PER_ROW, TAPS, cells_under
from simtrue.logs.walks.tree import BASE
from simtrue.model.structure import damps_implicitly
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.owners import joint_of
from simtrue.problem.packs import Pack, plant_of
from simtrue.problem.predictors.rollout import GEAR_PROPERTIES
from simtrue.sim.drives import Drives, Inputs, Wiring
from simtrue.sim.logged_commands import LoggedCommands
from simtrue.sim.replay import Replay
from simtrue.sim.simulator import Controls, steps_with_new_gains
from simtrue.sim.wiring import wire

_NOT_OF_THE_DRIVE = (*GEAR_PROPERTIES, "gear_damping", "encoder_bias", "range_low", "range_high")
"""A gear's twist is a state that no sensor shows, so a walk takes every gear as rigid."""


@dataclass(frozen=True)
class JointTorques:
    """A Jacobian has hundreds of candidates, and only a few of them differ on any one joint. Those are its variants."""

    net: Array
    """After the joint's friction, damping, armature and spring."""
    motor: Array
    command: Array
    """These three are (joint, variant, window, cell)."""
    choices: Array
    """(joint, candidate, variant): 1 for the variant that is the candidate's."""


class PackDrives:
    """The drives along the motion under a pack's windows. Its arrays are (cell, 1, window, joint)."""

    def __init__(self, experiment: Experiment, pack: Pack) -> None:
        self._experiment = experiment
        self._plant = plant = plant_of(experiment, pack)
        self._cells = cells_under(pack.elapsed.shape[1])
        self._wirings: dict[tuple[str, ...], tuple[Wiring, list[list[str]]]] = {}

        half_step = plant.dt / 2 * plant.staggers_velocity
        tables = []
        directions = {}
        for window in pack.windows:
            walk = window.segment.walk
            assert walk
            motion = walk.kinematics
            cells = np.minimum(walk.row_at(window.start) * CELLS_PER_ROW + np.arange(self._cells), len(motion) - 1)
            if id(motion) not in directions:
                directions[id(motion)] = motion.directions(_friction_looks_ahead(plant.model) - half_step)
            own = motion.positions, motion.speeds, motion.accelerations, directions[id(motion)]
            tables.append([table[cells] for table in own])
        by_cell: Array = np.transpose(tables, (1, 2, 0, 3))[:, :, None].copy()
        self._positions, speeds, self._accelerations, self._directions = by_cell

        option = plant.model.opt
        is_euler = option.integrator == mujoco.mjtIntegrator.mjINT_EULER
        before = speeds - half_step * self._accelerations
        after = speeds + half_step * self._accelerations
        self._motor_speeds = before if is_euler else after
        self._damper_speeds = after if damps_implicitly(option) else before

        starts = [window.start - CELL * TAPS / 2 + half_step for window in pack.windows]
        self._commands = LoggedCommands([window.segment for window in pack.windows], starts)

    def torques(self, values: Values, groups: Array, count: int) -> JointTorques:
        """Each of `values` is (candidate, group), and `groups` has each window's."""
        wiring, by_joint = self._wiring(tuple(values))
        variants = [_distinct([values[name] for name in names], count) for names in by_joint]
        most = max(len(examples) for examples, _ in variants)
        own = {"": np.zeros(most * len(groups))}  # so that there is one, which gives the number of simulations
        for names, (examples, _) in zip(by_joint, variants, strict=True):
            own |= {name: values[name][np.resize(examples, most)][:, groups].ravel() for name in names}
        self._experiment.plants.meter.add(most * len(groups) * self._cells)

        replay = Replay(replace(self._plant, effects=wiring), self._commands, own, most, CELL, self._cells)
        controls = replay.controls()
        inputs = self._inputs(controls, wiring, most)
        shape = (self._cells, most, *self._positions.shape[2:])
        motor, net, friction, damping, armature = _through_drives(replay, controls, inputs).reshape(-1, *shape)
        net += motor
        net -= friction * self._directions
        net -= damping * self._damper_speeds
        net -= armature * self._accelerations
        self._add_springs(net.reshape(inputs.position.shape), own, inputs.position)

        net, motor, command = (table.reshape(shape).transpose(3, 1, 2, 0) for table in (net, motor, inputs.command))
        return JointTorques(net, motor, command, np.eye(most)[[which for _, which in variants]])

    def _wiring(self, names: tuple[str, ...]) -> tuple[Wiring, list[list[str]]]:
        """That of every joint in order, and the parameters of each one's drive."""
        if names not in self._wirings:
            catalogue = self._plant.catalogue
            structure = self._experiment.structure
            joints = range(1, self._plant.model.njnt)
            acting = [
                name
                for name in names
                if joint_of(self._experiment, name) and ParameterName(name).prop not in _NOT_OF_THE_DRIVE
            ]
            acting = [name for name in acting if catalogue.entries[name].kind.in_mjcf or not structure.plain]
            wiring = wire(catalogue, acting, structure.residuals, also=joints)
            assert wiring
            owners = {name: joint_of(self._experiment, name) for name in acting}
            self._wirings[names] = wiring, [[name for name in acting if owners[name] == joint] for joint in joints]
        return self._wirings[names]

    def _inputs(self, controls: Controls, wiring: Wiring, variants: int) -> Inputs:
        """Each is (cell, simulation, joint), or can be broadcast to that."""
        command, feedforward = _commands(controls, wiring)
        position, velocity = (
            np.repeat(x, variants, axis=1).reshape(command.shape) for x in (self._positions, self._motor_speeds)
        )
        zeros = np.zeros((self._cells, 1, 1))
        random = self._experiment.plants.random
        noise = random.standard_normal(command.shape) if random and wiring.is_random else zeros
        torque_on, due = (
            usual if logged is None else logged.swapaxes(0, 1)[..., wiring.controls]
            for logged, usual in ((controls.torque_on, zeros + 1), (controls.due, zeros))
        )
        return Inputs(command, position, velocity, zeros, feedforward, noise, torque_on, due)

    def _add_springs(self, net: Array, values: Values, positions: Array) -> None:
        model = self._plant.model
        of_springs = {name: x for name, x in values.items() if name.endswith((".stiffness", ".springref"))}
        if of_springs or model.jnt_stiffness.any():
            fields = self._plant.fields_at(of_springs, positions.shape[1])
            rest = fields.get("qpos_spring", model.qpos_spring[None])[:, BASE + 1 :]
            net -= fields.get("jnt_stiffness", model.jnt_stiffness[None])[:, 1:] * (positions - rest)


def _friction_looks_ahead(model: mujoco.MjModel) -> Array:
    """(joint,), in seconds. MuJoCo's dry friction opposes v + a / b, where b is the damping of its `solref`."""
    time_constant, direct_damping = model.dof_solref[BASE:].T
    damping = np.where(time_constant > 0, 2 / np.maximum(time_constant, 2 * model.opt.timestep), -direct_damping)
    return np.asarray(model.dof_solimp[BASE:, 1] / damping)


def _distinct(columns: list[Array], count: int) -> tuple[list[int], list[int]]:
    """One candidate of each kind, and each candidate's kind."""
    rows = np.hstack([np.zeros((count, 1)), *columns])
    last_of = {row.tobytes(): k for k, row in enumerate(rows)}
    examples = sorted(last_of.values())
    return examples, [examples.index(last_of[row.tobytes()]) for row in rows]


def _commands(controls: Controls, wiring: Wiring) -> tuple[Array, Array]:
    """And what PD loops add to them, as (cell, simulation, joint)."""
    assert controls.command is not None and controls.gain is not None
    feedforward = controls.ctrl - controls.gain * controls.command
    return controls.command.swapaxes(0, 1)[..., wiring.controls], feedforward.swapaxes(0, 1)[..., wiring.controls]


def _through_drives(replay: Replay, controls: Controls, inputs: Inputs) -> Array:
    """(the motor's torque, any other, friction, damping, armature; cell; simulation; joint).

    Drives without a state take all the cells in one call, or all up to the next change of a logged gain.
    """
    wiring = replay.plant.effects
    assert wiring
    past = replay.past_of_effects()
    new_gains = {0, *steps_with_new_gains(controls.pd_gains)}
    edges = range(replay.steps + 1) if past or wiring.is_random else [*sorted(new_gains), replay.steps]

    def drives_at(cell: int) -> Drives:
        gains = {name: gain[:, cell] for name, gain in controls.pd_gains.items()}
        return Drives(np, wiring, {**replay.values, **gains}, CELL)

    drives = drives_at(0)
    commands, feedforwards = (x[:, None] for x in _commands(past or controls, wiring))
    at_first = Inputs(commands[0], inputs.position[:1], inputs.velocity[:1], feedforward=feedforwards[0])
    state = drives.initial_state(at_first)
    for command, feedforward in zip(commands, feedforwards, strict=True) if past else ():
        state = drives.follow(state, at_first._replace(command=command, feedforward=feedforward))

    outputs = np.empty((5, *inputs.position.shape))
    for first, end in pairwise(edges):
        if first and first in new_gains:
            drives = drives_at(first)
        state, out = drives.step(state, Inputs(*(x[first:end] for x in inputs)))
        others = out.applied - out.torque + out.plain_torque
        for table, x in zip(outputs, (out.torque, others, out.frictionloss, out.damping, out.armature), strict=True):
            table[first:end] = x
    return outputs
