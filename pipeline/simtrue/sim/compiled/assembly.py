"""The program for one mechanism with its drives. It depends on no number, so one serves all fits of that structure.

Its parameters are the model's fields, each flat, and `settings`, which has the drives' in turn.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simtrue.sim.compiled import bodies, drives, joints, sensors, tree
from simtrue.sim.compiled.bodies import Frame, Inertia, Masses
from simtrue.sim.compiled.drives import Drive
from simtrue.sim.compiled.mechanism import Mechanism, Sensor
from simtrue.sim.compiled.program import Program, Slots
from simtrue.sim.compiled.sensors import OF_A_JOINT, ON_A_LINK
from simtrue.sim.drive_starts import Sent
from simtrue.sim.drives import PASSIVE

LEADING = {"actuator_gainprm": 1, "actuator_biasprm": 3, "actuator_dynprm": 1, "actuator_gear": 1}
"""Of these fields, it is given only so many entries for each actuator."""

# The fields that are read, with their entries for each element; 0 for a single number.
_BODY_FIELDS = {"body_mass": 0, "body_ipos": 3, "body_iquat": 4, "body_inertia": 3, "body_gravcomp": 0}
_JOINT_FIELDS = {
    **dict.fromkeys(("qpos0", "qpos_spring", "jnt_stiffness", "jnt_limited", "jnt_margin", "jnt_actfrclimited"), 0),
    **dict.fromkeys(("dof_frictionloss", "dof_damping", "dof_armature"), 0),
    **{"jnt_range": 2, "jnt_actfrcrange": 2, "jnt_solref": 2, "jnt_solimp": 5, "dof_solref": 2, "dof_solimp": 5},
}
_ACTUATOR_FIELDS = {
    **{f"actuator_{name}": 0 for name in ("ctrllimited", "forcelimited", "biastype", "dyntype", "actearly")},
    **{f"actuator_{name}": 2 for name in ("ctrlrange", "forcerange")},
    **LEADING,
}
_TENDON_FIELDS = {
    "jnt_stiffness": ("tendon_stiffness", 0),
    "jnt_limited": ("tendon_limited", 0),
    "jnt_margin": ("tendon_margin", 0),
    "jnt_range": ("tendon_range", 2),
    "jnt_solref": ("tendon_solref_lim", 2),
    "jnt_solimp": ("tendon_solimp_lim", 5),
    "dof_frictionloss": ("tendon_frictionloss", 0),
    "dof_damping": ("tendon_damping", 0),
    "dof_armature": ("tendon_armature", 0),
    "dof_solref": ("tendon_solref_fri", 2),
    "dof_solimp": ("tendon_solimp_fri", 5),
    "slack": ("tendon_lengthspring", 2),
}
"""By the field of a joint that each stands for."""


class Gain(NamedTuple):
    """A PD loop's kp or kd that changes from step to step. The model's fields are then those for a gain of 1."""

    array: str
    actuator: int
    bias: int
    """Its entry of `actuator_biasprm`."""
    settings: tuple[int, ...]
    """Its entries of `settings`."""


class Driven(NamedTuple):
    """A joint with effects."""

    joint: int
    control: int
    drive: Drive
    hidden: tuple[int, ...]
    """Its places in the state's `hidden`."""


@functools.lru_cache(maxsize=64)
def program_of(
    mechanism: Mechanism,
    driven: tuple[Driven, ...] = (),
    has_past: bool = False,
    sensed: tuple[Sensor, ...] = (),
    gains: tuple[Gain, ...] = (),
) -> Program:
    """Each sensor is written to the array `sensor <id>`."""
    return _Assembly(mechanism, driven, has_past, sensed, gains).program


class _Assembly:
    def __init__(
        self,
        mechanism: Mechanism,
        driven: tuple[Driven, ...],
        has_past: bool,
        sensed: tuple[Sensor, ...],
        gains: tuple[Gain, ...],
    ) -> None:
        self.program = program = Program()
        self._mechanism = mechanism
        self._driven = driven
        self._sensed = sensed
        self._gains = gains
        self._joints = range(len(mechanism.bodies))
        self._zero = program.constant(0.0)
        self._dt = program.parameter("opt.timestep", 0)
        self._gravity = program.parameter("opt.gravity", np.arange(3))
        self._of_joints = [self._fields(_JOINT_FIELDS, j) for j in self._joints]
        self._of_actuators = [self._fields(_ACTUATOR_FIELDS, i) for i in range(len(mechanism.driven))]
        self._link_bodies()
        self._of_tendons = [self._tendon_fields(t) for t in range(len(mechanism.tendons))]
        self._tendons = [self._tendons_in(own) for own in self._trees]
        self._of_drives = self._drive_constants()
        self._motions: dict[int, bodies.Motion] = {}
        self._axes: dict[int, Slots] = {}
        """These two are by link, as they were last computed."""

        program.begin("start")
        self._world = program.variables(program.call(bodies.of_world, self._gravity))
        self._inverse_inertias = self._at_the_reference_pose()
        self._qpos = program.read("qpos at start", list(self._joints))
        self._qvel = program.read("qvel at start", list(self._joints))
        self._act = program.read("act at start", list(range(sum(place >= 0 for place in mechanism.filters))))
        self._is_sound = program.variables([program.constant(1.0)] * len(self._trees))
        zeros = (
            [self._zero] * (len(own) + len(tendons)) for own, tendons in zip(self._trees, self._tendons, strict=True)
        )
        self._guesses = program.variables([tree.Guess(self._zero, each, each, each, each) for each in zeros])
        self._drive_states = self._start_drives(self._follow_the_past() if has_past else [None] * len(driven))

        program.begin("steps", has_steps=True)
        self._step()
        program.begin("end")
        program.write("is_sound", self._is_sound)

    def _fields(self, sizes: dict[str, int], element: int) -> dict[str, Slots]:
        entries = {name: element * size + np.arange(size) if size else element for name, size in sizes.items()}
        return {name: self.program.parameter(name, own) for name, own in entries.items()}

    def _tendon_fields(self, tendon: int) -> dict[str, Slots]:
        own = self._fields(dict(_TENDON_FIELDS.values()), tendon)
        unlimited = {"jnt_actfrclimited": self._zero, "jnt_actfrcrange": np.full(2, self._zero)}
        return {name: own[field] for name, (field, _) in _TENDON_FIELDS.items()} | unlimited

    def _tendons_in(self, own: range) -> dict[int, dict[int, int]]:
        """By tendon: its coefficients, by the joints' places in that tree."""
        wraps = itertools.count()
        tendons = [{j: next(wraps) for j in members} for members in self._mechanism.tendons]
        return {
            t: {j - own.start: self.program.parameter("wrap_prm", wrap) for j, wrap in members.items()}
            for t, members in enumerate(tendons)
            if min(members) in own
        }

    def _link_bodies(self) -> None:
        """Each link's offset from its parent and its masses, with those of the bodies that are welded to it."""
        program = self.program
        mechanism = self._mechanism
        no_masses = program.constant(Masses(Inertia(0.0, np.zeros(3), np.zeros(6)), 0.0, np.zeros(3)))
        self._masses = [no_masses] * len(self._joints)
        self._offsets: list[Frame] = []
        self._parents: list[int] = []
        places = self._places = [(-1, program.constant(Frame(np.eye(3), np.zeros(3))))]
        """Each body's link, and its frame in that."""
        for body, parent in list(enumerate(mechanism.parents))[1:]:
            link, frame = places[parent]
            frame = program.call(
                bodies.body_frame, frame, *self._fields({"body_pos": 3, "body_quat": 4}, body).values()
            )
            for j in (j for j in self._joints if mechanism.bodies[j] == body):
                geometry = self._fields({"jnt_pos": 3, "jnt_axis": 3}, j).values()
                offset, frame = program.call(bodies.joint_frames, frame, *geometry)
                self._offsets.append(offset)
                self._parents.append(link)
                link = j
            places.append((link, frame))
            if link >= 0:
                own = self._fields(_BODY_FIELDS, body).values()
                self._masses[link] = program.call(bodies.with_body, self._masses[link], frame, *own)
        roots = [j for j in self._joints if self._parents[j] < 0]
        self._trees = [range(*ends) for ends in itertools.pairwise([*roots, len(self._joints)])]

    def _dynamics(self, own: range, travels: Sequence[int], speeds: Sequence[int]) -> tuple[tree.Matrix, list[int]]:
        """One tree's mass matrix without the armatures, and its bias forces."""
        call = self.program.call
        motions = self._motions
        motions[-1] = self._world
        axes = self._axes
        loads = {}
        for j, travel, speed in zip(own, travels, speeds, strict=True):
            link = (motions[self._parents[j]], self._offsets[j], self._masses[j], self._gravity, travel, speed)
            motions[j], axes[j], loads[j] = call(bodies.outward, *link, slides=self._mechanism.slides[j])
        mass = {}
        biases = {}
        for j in reversed(own):
            momentum, biases[j] = call(bodies.at_joint, loads[j], axes[j])
            ancestor = j
            while ancestor >= 0:
                mass[j - own.start, ancestor - own.start] = call(bodies.product, momentum, axes[ancestor])
                ancestor = self._parents[ancestor]
            if (parent := self._parents[j]) >= 0:
                loads[parent] = call(bodies.inward, loads[parent], loads[j])
        return mass, [biases[j] for j in own]

    def _at_the_reference_pose(self) -> list[list[int]]:
        """For each tree, `dof_invweight0` and then `tendon_invweight0`."""
        program = self.program
        still = program.variables(self._zero)
        inverses = []
        for own, tendons in zip(self._trees, self._tendons, strict=True):
            mass, _ = self._dynamics(own, [still] * len(own), [still] * len(own))
            is_simple = self._mechanism.is_simple[own.start]
            armatures = [self._zero if is_simple else self._of_joints[j]["dof_armature"] for j in own]
            armatures += [self._of_tendons[t]["dof_armature"] for t in tendons]
            inverses.append(program.call(tree.inverse_diagonal, mass, armatures, list(tendons.values())))
        return inverses

    def _drive_constants(self) -> list[drives.Constants]:
        entries = itertools.count()
        return [
            drives.Constants(
                self.program.parameter("settings", [next(entries) for _ in each.drive.settings]),
                [self._of_joints[each.joint][f"dof_{prop}"] for prop in PASSIVE],
                self._dt,
            )
            for each in self._driven
        ]

    def _sent(self, when: str, driven: Driven) -> Sent:
        needed = [name for name, is_read in driven.drive.reads.items() if is_read]
        read = {name: self.program.read(f"{name}{when}", driven.control) for name in needed}
        return Sent(*(read.get(name, self._zero) for name in Sent._fields))

    def _follow_the_past(self) -> list[Slots]:
        program = self.program
        pairs = list(zip(self._driven, self._of_drives, strict=True))
        states = [
            program.variables(
                program.call(drives.before_the_past, constants, self._sent(" oldest", each), drive=each.drive)
            )
            for each, constants in pairs
        ]
        program.begin("past", has_steps=True)
        for (each, constants), state in zip(pairs, states, strict=True):
            motion = self._qpos[each.joint], self._qvel[each.joint]
            program.call(
                drives.followed, constants, state, self._sent(" past", each), *motion, into=state, drive=each.drive
            )
        program.begin("present")
        return states

    def _start_drives(self, pasts: list[Slots]) -> list[Slots]:
        program = self.program
        states = []
        for each, constants, past in zip(self._driven, self._of_drives, pasts, strict=True):
            j = each.joint
            hidden = program.read("hidden at start", list(each.hidden))
            arguments = (constants, past, self._sent(" first", each), self._qpos[j], self._qvel[j], hidden)
            state, self._qpos[j], self._qvel[j] = program.variables(
                program.call(drives.started, *arguments, drive=each.drive)
            )
            states.append(state)
        return states

    def _step(self) -> None:
        program = self.program
        gains = {gain: program.read(gain.array, 0) for gain in self._gains}
        acting = self._drives_act(gains)
        readings = [(acting[j].position, acting[j].velocity) if j in acting else None for j in self._joints]
        program.write(
            "qpos", [own[0] if own else program.variables(q) for own, q in zip(readings, self._qpos, strict=True)]
        )
        program.write(
            "qvel", [own[1] if own else program.variables(v) for own, v in zip(readings, self._qvel, strict=True)]
        )
        program.write("act", program.variables(self._act))
        hidden = (pair for each in self._driven for pair in zip(each.hidden, acting[each.joint].hidden, strict=True))
        program.write("hidden", [slot for _, slot in sorted(hidden)])

        efforts, forces = self._actuate(acting, gains)
        for sensor in self._sensed:
            if sensor.kind not in ON_A_LINK:
                program.write(f"sensor {sensor.id}", self._at_a_drive(sensor, efforts, forces))
        accelerations = []
        for k in range(len(self._trees)):
            accelerations += self._step_tree(k, efforts, acting)
        for sensor in self._sensed:
            if sensor.kind in ON_A_LINK:
                program.write(f"sensor {sensor.id}", self._on_a_link(sensor, accelerations))

    def _step_tree(self, k: int, efforts: list[joints.Effort], acting: dict[int, drives.Acting]) -> list[int]:
        """Also its joints' accelerations."""
        call = self.program.call
        own, guess, inverses = self._trees[k], self._guesses[k], self._inverse_inertias[k]
        state = tree.State([self._qpos[j] for j in own], [self._qvel[j] for j in own], self._is_sound[k])
        with self.program.slowly_changing():
            travels = [call(joints.difference, self._qpos[j], self._of_joints[j]["qpos0"]) for j in own]
            mass, biases = self._dynamics(own, travels, state.velocities)
        parts = [
            self._joint(j, efforts[j], acting.get(j), bias, inverse)
            for j, bias, inverse in zip(own, biases, inverses, strict=False)
        ]
        parts += [
            self._tendon(t, coefficients, state, inverse)
            for (t, coefficients), inverse in zip(self._tendons[k].items(), inverses[len(own) :], strict=True)
        ]
        tendons = list(self._tendons[k].values())
        call(tree.corrected, guess, mass, parts, tendons, into=guess, repeats=True)
        call(tree.stepped, state, mass, parts, tendons, guess.forces, self._dt, into=state)
        return list(guess.accelerations[: len(own)])

    def _drives_act(self, gains: dict[Gain, int]) -> dict[int, drives.Acting]:
        """By joint."""
        program = self.program
        acting = {}
        changing = {entry: slot for gain, slot in gains.items() for entry in gain.settings}
        entries = itertools.count()
        for column, (each, constants) in enumerate(zip(self._driven, self._of_drives, strict=True)):
            j = each.joint
            constants = constants._replace(settings=[changing.get(next(entries), own) for own in constants.settings])
            is_random = any(effect.is_random for effect in each.drive.effects)
            noise = program.read("noise", column) if is_random else self._zero
            state = self._drive_states[column]
            arguments = (constants, state, self._sent("", each), self._qpos[j], self._qvel[j], noise)
            acting[j] = program.unset(drives.Acting(0, [0] * len(PASSIVE), 0, 0, 0, list(each.hidden)))
            program.call(drives.stepped, *arguments, into=(state, acting[j]), drive=each.drive)
        return acting

    def _actuate(
        self, acting: dict[int, drives.Acting], gains: dict[Gain, int]
    ) -> tuple[list[joints.Effort], list[int]]:
        """Each joint's effort, and each actuator's force without the effects."""
        program = self.program
        efforts = [joints.Effort(self._zero, self._zero)] * len(self._joints)
        plain, forces = [], []
        for i, (j, place) in enumerate(zip(self._mechanism.driven, self._mechanism.filters, strict=True)):
            bias = self._of_actuators[i]["actuator_biasprm"].copy()
            for gain in (gain for gain in gains if gain.actuator == i):
                bias[gain.bias] = program.call(joints.times, int(bias[gain.bias]), gains[gain])
            fields = self._of_actuators[i] | {"actuator_biasprm": bias}
            drive = program.call(joints.limited_command, fields, program.read("ctrl", i))
            if place >= 0:
                act = self._act[place]
                program.call(joints.filtered, fields, drive, act, self._dt, into=(act, drive))
            efforts[j], force = program.call(joints.actuated, fields, efforts[j], drive, self._qpos[j], self._qvel[j])
            plain.append(force)
            forces.append(program.call(joints.total, force, acting[j].force_change) if j in acting else force)
        program.write("actuator_force", forces)
        return efforts, plain

    def _joint(
        self, j: int, effort: joints.Effort, acting: drives.Acting | None, bias: int, inverse: int
    ) -> joints.Joint:
        fields = self._of_joints[j]
        if acting:
            fields = fields | {f"dof_{prop}": slot for prop, slot in zip(PASSIVE, acting.passive, strict=True)}
        return self.program.call(
            joints.joint,
            fields,
            effort,
            acting.applied if acting else self._zero,
            bias,
            self._qpos[j],
            self._qvel[j],
            inverse,
            self._dt,
            implicit_dampers=self._mechanism.implicit_dampers,
            implicit_actuators=self._mechanism.implicit_actuators,
        )

    def _tendon(self, t: int, coefficients: dict[int, int], state: tree.State, inverse: int) -> joints.Joint:
        """Euler's method takes only the joints' own damping implicitly."""
        call = self.program.call
        zero = self._zero
        length, speed = (call(tree.along, coefficients, own) for own in (state.positions, state.velocities))
        fields = self._of_tendons[t] | {"qpos_spring": call(joints.rest_length, length, self._of_tendons[t]["slack"])}
        arguments = (fields, joints.Effort(zero, zero), zero, zero, length, speed, inverse, self._dt)
        is_implicit = self._mechanism.implicit_actuators
        return call(joints.joint, *arguments, implicit_dampers=is_implicit, implicit_actuators=is_implicit)

    def _at_a_drive(self, sensor: Sensor, efforts: list[joints.Effort], forces: list[int]) -> int:
        program = self.program
        if sensor.kind == "ACTUATORFRC":
            return forces[sensor.target]
        if sensor.kind == "JOINTACTFRC":
            return program.call(joints.motors_torque, self._of_joints[sensor.target], efforts[sensor.target])
        state = self._qpos if sensor.kind.endswith("POS") else self._qvel
        if sensor.kind in OF_A_JOINT:
            return program.variables(state[sensor.target])
        [gear] = self._of_actuators[sensor.target]["actuator_gear"].tolist()
        return program.call(joints.times, gear, state[self._mechanism.driven[sensor.target]])

    def _on_a_link(self, sensor: Sensor, accelerations: list[int]) -> Slots:
        call = self.program.call
        link, mount = self._places[sensor.target]
        if sensor.site is not None:
            mount = call(bodies.body_frame, mount, *self._fields({"site_pos": 3, "site_quat": 4}, sensor.site).values())
        carrying = []
        joint = link
        while joint >= 0:
            carrying.append(joint)
            joint = self._parents[joint]
        motion = self._motions[link]
        own = ([self._axes[j] for j in carrying], [accelerations[j] for j in carrying])
        return call(ON_A_LINK[sensor.kind], motion, call(sensors.accelerated, motion, *own), mount)
