"""An `Actuation` on a MuJoCo model or a batch of them. The twin and the exports copy this, so it imports no MuJoCo."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from simtrue.arrays import Array
from simtrue.model.catalogue.writing import Element
from simtrue.sim.actuation import Actuation, ActuationState, Layout
from simtrue.sim.effects.chain import Draws, restarted
from simtrue.sim.off_joint import OffJointInputs, OffJointPlaces, off_joint_places

FILTER_TYPES = (2, 3)
"""`mjDYN_FILTER` and `mjDYN_FILTEREXACT`."""
IMPLICIT_INTEGRATORS = (2, 3)
"""`mjINT_IMPLICIT` and `mjINT_IMPLICITFAST`."""

Locate = Callable[[Element], int]


class Places(NamedTuple):
    """Where a layout's robot is in a model, which may be a larger scene."""

    qpos: Array
    dofs: Array
    """These two are per joint."""
    wired: Array
    """The first of the `dofs`, on which `Actions` act."""
    actuators: Array
    ctrl: Array
    """These two are per control."""
    filtered: Array
    """The controls that the model low-passes."""
    act: Array
    """The states of those filters."""
    off_joint: OffJointPlaces | None


def by_name(model: Any, prefix: str = "") -> Locate:
    return lambda element: int(getattr(model, element.kind)(prefix + element.label).id)


def integrates_implicitly(model: Any) -> bool:
    return int(model.opt.integrator) in IMPLICIT_INTEGRATORS


def places_of(layout: Layout, model: Any, locate: Locate) -> Places:
    joints = np.array([locate(joint) for joint in layout.joints], int)
    actuators = np.array([locate(actuator) for actuator, _ in layout.controls], int)
    first_inputs = model.actuator_ctrladr[actuators] if hasattr(model, "actuator_ctrladr") else actuators
    ctrl = first_inputs + np.array([place for _, place in layout.controls], int)
    filtered = np.flatnonzero(np.isin(model.actuator_dyntype[actuators], FILTER_TYPES))
    act = (model.actuator_actadr + model.actuator_actnum - 1)[actuators[filtered]]
    dofs = model.jnt_dofadr[joints]
    wired = dofs[: len(layout.wiring.joints) if layout.wiring else 0]
    off_joint = off_joint_places(layout.off_joint, model, locate) if layout.off_joint else None
    return Places(model.jnt_qposadr[joints], dofs, wired, actuators, ctrl, filtered, act, off_joint)


def longest_delay(layout: Layout, values: Mapping[str, Array]) -> float:
    delays = Draws(np, values, layout.defaults).table(layout.settings["delay"])
    return float(delays.max(initial=0))


def as_batch(model_or_data: Any) -> Callable[[str], Array]:
    return lambda name: getattr(model_or_data, name)[None]


class Stepper:
    """Call `act` before each physics step. It delays the commands itself, and so switches the model's delays off.

    It also switches off `ctrllimited` of the actuators whose `ctrl` it reshapes, and clips their commands itself.
    """

    def __init__(
        self,
        layout: Layout,
        model: Any,
        model_field: Callable[[str], Array],
        data_field: Callable[[str], Array],
        locate: Locate,
    ) -> None:
        """The fields have a leading axis of simulations. Call `start` next."""
        self.places = places_of(layout, model, locate)
        self._layout = layout
        self.is_geared = bool(layout.wiring and layout.wiring.geared)
        self._model = model
        self._model_field = model_field
        self._data_field = functools.cache(data_field)  # a view stays live, and making one is slow
        self._state: ActuationState | None = None
        self._fresh = np.ones((len(data_field("qpos")), 1), bool)
        self._holds_pose = True
        self.random: np.random.Generator | None = None
        """It draws the random torques. Without one there are none."""

    def start(
        self, values: Mapping[str, Array], ids: Any = slice(None), holds_pose: bool = True, jitter_reach: float = 0.0
    ) -> None:
        """Begin an episode in the simulations `ids`. Each of `values` has an entry for every simulation.

        Until the first command arrives, a robot that `holds_pose` is still. Any other has had that command all along.
        """
        longest = max(self._layout.longest_delay, longest_delay(self._layout, values) + jitter_reach)
        self._layout = self._layout._replace(longest_delay=longest)
        implicit = integrates_implicitly(self._model)
        self._actuation = Actuation(np, self._layout, values, float(self._model.opt.timestep), implicit)
        self._holds_pose = holds_pose
        self._fresh[ids] = True
        if len(self.places.actuators):
            self._model_field("actuator_delay")[:, self.places.actuators] = 0.0
        if self.places.off_joint and len(self.places.off_joint.ctrl):
            self._model_field("actuator_ctrllimited")[:, self.places.off_joint.ctrl] = False
        self.restore_armature(ids)

    def continue_from(self, other: "Stepper") -> None:
        """Take over the commands on their way and the effects' state, from a stepper with the same layout."""
        self._state = other._state
        self._fresh[:] = other._fresh

    def restore_armature(self, ids: Any = slice(None)) -> None:
        """A gear takes its rotor out of the model. `mj_setConst` must see it, or an episode leaves a trace."""
        drives = self._actuation.drives
        if drives and self.is_geared:
            rows = np.arange(len(self._fresh))[ids].reshape(-1)
            self._model_field("dof_armature")[rows[:, None], self.places.wired] = drives.passive["armature"][rows]

    def act(
        self,
        command: Any,
        velocity_command: Any = 0.0,
        torque_command: Any = 0.0,
        lateness: Any = 0.0,
        controller: Callable[[Array], Array] | None = None,
        voltage: Any = 0.0,
    ) -> None:
        """Set `ctrl`, and `qfrc_applied` of the joints and bodies with effects or PD loops. Add your forces afterwards.

        `command` is `ctrl`, or under a PD loop the position target. The next two are that loop's further inputs.
        `lateness` and `controller` are those of `Actuation.step`. `voltage` is the rotors' supply, for all simulations
        or for each; by default their nominal voltage.
        """
        places = self.places
        data = self._data_field
        command = self._for_all(command)
        position, velocity = self._motion()
        off_joint = self._off_joint_inputs(voltage)
        if self._state is None or self._fresh.any():
            self._state = self._restarted(command, position, velocity, off_joint)

        feedforward = self._actuation.feedforward(velocity_command, torque_command)
        last_torque = data("qfrc_actuator").take(places.wired, 1)
        noise: Array | float = 0.0
        if self.random and self._layout.is_random:
            noise = self.random.standard_normal(last_torque.shape)
        self._state, actions = self._actuation.step(
            self._state, command, position, velocity, last_torque, feedforward, lateness, noise, controller, off_joint
        )
        if len(places.ctrl):
            data("ctrl")[:, places.ctrl] = actions.ctrl
        if len(places.act):
            data("act")[:, places.act] = actions.ctrl[:, places.filtered]
        if len(places.wired):
            data("qfrc_applied")[:, places.wired] = actions.applied
        if places.off_joint and actions.body_load is not None:
            data("qfrc_applied")[:, places.off_joint.body_dofs] = actions.body_load
        for field, value in actions.fields.items():
            self._model_field(field)[:, places.wired] = value

    def read(self) -> tuple[Array, Array]:
        """`qpos` and `qvel` as the encoders have them, which behind a gear may be the motors'."""
        qpos = self._data_field("qpos").copy()
        qvel = self._data_field("qvel").copy()
        if self._state is not None and self.is_geared:
            twist, rate = self._actuation.misreading(self._state, *self._motion())
            qpos[:, self.places.qpos] += np.where(self._fresh, 0.0, twist)
            qvel[:, self.places.dofs] += np.where(self._fresh, 0.0, rate)
        return qpos, qvel

    def _for_all(self, command: Any) -> Array:
        return np.asarray(np.zeros((len(self._fresh), len(self.places.ctrl))) + command)

    def _motion(self) -> tuple[Array, Array]:
        return self._data_field("qpos").take(self.places.qpos, 1), self._data_field("qvel").take(self.places.dofs, 1)

    def _off_joint_inputs(self, voltage: Any) -> OffJointInputs | None:
        wiring = self._layout.off_joint
        if wiring is None or self.places.off_joint is None:
            return None
        noise: Array | float = 0.0
        if self.random and wiring.is_random:
            noise = self.random.standard_normal((6, len(self._fresh), len(wiring.bodies)))
        return OffJointInputs(self.places.off_joint, self._data_field, np.reshape(voltage, (-1, 1)), noise)

    def _restarted(
        self, command: Array, position: Array, velocity: Array, off_joint: OffJointInputs | None
    ) -> ActuationState:
        stood = self._actuation.still(position) if self._holds_pose else command
        state = self._actuation.initial_state(stood, position, velocity, off_joint)
        if self._state is not None:
            ages = np.minimum(np.arange(len(state.history)), len(self._state.history) - 1)  # it may have grown
            state = restarted(np, self._fresh, state, self._state._replace(history=self._state.history[ages]))
        self._fresh[:] = False
        return state
