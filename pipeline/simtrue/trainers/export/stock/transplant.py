"""The identified robot's physics, written into the compiled model of a task.

The task keeps its terrain, its shapes, its sensors, its names and its solver's settings.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import mujoco
import numpy as np

from simtrue.model.catalogue.writing import Element
from simtrue.sim.actuation import Layout
from simtrue.sim.stepper import integrates_implicitly
from simtrue.trainers.export.stock.entries import Entries, Value, entries_of, first_row
from simtrue.trainers.export.stock.feet import Surface, contact_on_ground, let_decide, surfaces_in
from simtrue.trainers.export.stock.matching import angle_between, id_named, matched, names_in

_COPIED = {
    "body": ("body_mass", "body_ipos", "body_iquat", "body_inertia", "body_gravcomp"),
    "joint": (
        *("dof_damping", "dof_armature", "dof_frictionloss", "dof_solref", "dof_solimp"),
        *("jnt_stiffness", "jnt_actfrclimited", "jnt_actfrcrange", "qpos0", "qpos_spring"),
    ),
    "tendon": ("tendon_damping", "tendon_armature", "tendon_frictionloss", "tendon_stiffness", "tendon_lengthspring"),
    "actuator": (
        *("actuator_gaintype", "actuator_biastype", "actuator_gainprm", "actuator_biasprm", "actuator_gear"),
        *("actuator_ctrllimited", "actuator_ctrlrange", "actuator_forcelimited", "actuator_forcerange"),
    ),
}
_OF_STOPS = ("jnt_limited", "jnt_range", "jnt_solref", "jnt_solimp")
_OF_CONTACTS = ("geom", "pair")
_MOST_TILT = 0.5
"""rad. A task's IMU that is turned further from the fitted one is mounted another way, and keeps its axes."""


class Transplant:
    def __init__(self, robot: Any, task: Any, prefix: str, values: Sequence[Value]) -> None:
        """Edit `task`, or raise `ValueError`. `values` are those of any draw, and tell what draws will write."""
        self._robot = robot
        self._task = task
        drawn = {(field, id_named(robot, kind, element)) for field, kind, element, _, _ in values}
        self._ids = matched(robot, task, prefix, drawn)
        self._surfaces = {
            (kind, i): surfaces_in(robot, task, prefix, self._ids["body"], (kind, i))
            for kind, i in {(kind, id_named(robot, kind, element)) for _, kind, element, _, _ in values}
            if kind in _OF_CONTACTS
        }
        self._ids["site"] = {
            ours: theirs
            for ours, theirs in self._ids["site"].items()
            if angle_between(robot.site_quat[ours], task.site_quat[theirs]) < _MOST_TILT
        }
        self.unplaced = sorted({value[2] for value in values if not self.entries([value])})
        """The names of the drawn elements that the task has no place for."""
        self._refuse_other_drives()
        self._copy_fields()
        self._prepare_feet(values)
        mujoco.mj_setConst(task, mujoco.MjData(task))

    def locate(self, element: Element) -> int:
        """Its id in the task."""
        return self._id_of(element.kind, element.label)

    def entries(self, values: Iterable[Value]) -> Entries:
        placed = []
        contacts: Entries = {}
        for value in sorted(values, key=self._is_not_ground):  # a foot's own values come later, and so stand
            field, kind, element, index, column = value
            ours = id_named(self._robot, kind, element)
            if kind not in _OF_CONTACTS:
                placed += [value] if ours in self._ids[kind] else []
                continue
            prop = field.removeprefix(f"{kind}_")
            for own_kind, i in self._surfaces[kind, ours]:
                directions = range(2 if own_kind == "pair" else 1)
                for slot in directions if prop == "friction" else index[1:]:
                    contacts.setdefault(f"{own_kind}_{prop}", {})[i, slot] = column
        return entries_of(placed, self._task, self._id_of) | contacts

    def feet(self) -> str:
        """The names of the task's geoms and pairs that take the fit's contacts."""
        surfaces = sorted({own for each in self._surfaces.values() for own in each})
        return ", ".join(names_in(self._task, kind, [i]) for kind, i in surfaces)

    def refuse_if_unstable(self, layout: Layout, gains: Mapping[str, tuple[float, float]]) -> None:
        """Damping b that is integrated explicitly diverges where b dt / inertia > 2."""
        task = self._task
        if integrates_implicitly(task):
            return
        loops = compress(layout.columns, layout.settings["is_loop"])
        kd_of_loops = {joint: gains[joint][1] for joint in (layout.joints[column].name for column in loops)}
        is_euler = task.opt.integrator == mujoco.mjtIntegrator.mjINT_EULER
        is_damping_implicit = is_euler and not task.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)
        diverging = []
        for ours, theirs in self._ids["joint"].items():
            dof = task.jnt_dofadr[theirs]
            damping = gains_at(task, theirs)[1] + kd_of_loops.get(self._robot.joint(ours).name, 0.0)
            damping += 0.0 if is_damping_implicit else task.dof_damping[dof]
            if damping * task.opt.timestep * task.dof_invweight0[dof] > 2:
                diverging.append(theirs)
        if diverging:
            raise ValueError(
                f"The task integrates damping explicitly, and at its step of {task.opt.timestep:g} s "
                f"{names_in(task, 'joint', diverging)} would diverge. Shorten the step, or use implicitfast."
            )

    def _id_of(self, kind: str, name: str) -> int:
        return self._ids[kind][id_named(self._robot, kind, name)]

    def _is_not_ground(self, value: Value) -> bool:
        _, kind, element, _, _ = value
        return kind != "geom" or bool(self._robot.body_weldid[self._robot.geom(element).bodyid[0]])

    def _refuse_other_drives(self) -> None:
        """A filter is run outside the model. No other state of an actuator can be added to a compiled one."""
        stateless = {
            int(mujoco.mjtDyn.mjDYN_NONE),
            int(mujoco.mjtDyn.mjDYN_FILTER),
            int(mujoco.mjtDyn.mjDYN_FILTEREXACT),
        }
        other = []
        for ours, theirs in self._ids["actuator"].items():
            is_servo = self._robot.actuator_biasprm[ours, 1] < 0
            if is_servo and self._robot.actuator_gear[ours, 0] != self._task.actuator_gear[theirs, 0]:
                other.append(theirs)
            dynamics = {int(self._robot.actuator_dyntype[ours]), int(self._task.actuator_dyntype[theirs])}
            if len(dynamics) > 1 and not dynamics <= stateless:
                other.append(theirs)
        if other:
            raise ValueError(
                f"The task's {names_in(self._task, 'actuator', other)} has another dyntype or gear "
                "than in the fitted model. Make them the same."
            )

    def _copy_fields(self) -> None:
        robot, task = self._robot, self._task
        for kind, fields in _COPIED.items():
            for ours, theirs in self._ids[kind].items():
                has_stops = kind == "joint" and robot.jnt_limited[ours]
                is_ball = kind == "joint" and robot.jnt_type[ours] == mujoco.mjtJoint.mjJNT_BALL
                for field in (*fields, *_OF_STOPS) if has_stops else fields:
                    rows = np.arange(3 if is_ball and field.startswith("dof_") else 1)
                    value = getattr(robot, field)[first_row(robot, field, ours) + rows]
                    getattr(task, field)[first_row(task, field, theirs) + rows] = value

    def _prepare_feet(self, values: Sequence[Value]) -> None:
        """A contact's time constant was fitted under the robot's impedance, so that comes along."""
        softened: set[Surface] = {
            (kind, id_named(self._robot, kind, name)) for field, kind, name, _, _ in values if field.endswith("_solref")
        }
        for ours, surfaces in self._surfaces.items():
            fitted = contact_on_ground(self._robot, ours) if ours in softened else None
            for kind, i in surfaces:
                if kind == "geom":
                    let_decide(self._task, i)
                if fitted:
                    getattr(self._task, f"{kind}_solref")[i] = fitted.solref
                    getattr(self._task, f"{kind}_solimp")[i] = fitted.solimp


def refuse_other_commands(robot: Any, task: Any, prefix: str, servos: Container[str]) -> None:
    """Before the transplant. The task must send angles to the joints of `servos`, and to no other."""
    wrong = []
    for joint in (robot.joint(i).name for i in range(robot.njnt)):
        theirs = id_named(task, "joint", prefix + joint)
        if theirs >= 0 and _takes_an_angle(task, theirs) != (joint in servos):
            wrong.append(theirs)
    if wrong:
        raise ValueError(
            f"Of the task and the logged robot, only one commands the angle of {names_in(task, 'joint', wrong)}. "
            "Give the task that kind of actuator, or state the robot's gains under rig.pd and fit again."
        )


def _takes_an_angle(model: Any, joint: int) -> bool:
    return gains_at(model, joint)[0] > 0


def gains_at(model: Any, joint: int) -> tuple[float, float]:
    """The kp and the kd of the actuators on a joint."""
    acts = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT) & (model.actuator_trnid[:, 0] == joint)
    acts &= model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
    kp, kd = -(model.actuator_gear[acts, 0] ** 2) @ model.actuator_biasprm[acts, 1:3] + 0.0
    return float(kp), float(kd)
