"""A regression of each joint's actuator force τ on what the logged motion asks of it:

    τ(t − delay) = α M₀ a + γ g(q) + β c(q, v, a) + σ s(q) + b v + f sign(v) + offset + ε τ̇

M₀ is the joint's inertia in the model, g its weight, c the rest of its rigid-body dynamics and s its springs. The last
term takes up a lag, and the part of the delay that is under a step. Both sides are smoothed alike, which keeps a linear
law exact. On a right model α and γ are 1. Wrong masses and gains scale them, but change no sign and leave little error.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.logs.mistakes.forces import Law, law_of
from simtrue.logs.mistakes.grid import STEP, Grid, Joint, evenly
from simtrue.logs.mistakes.penetration import touches

MOST_ROWS = 300
"""Each costs a call of MuJoCo's inverse dynamics. This many pin eight coefficients well enough."""
FEWEST_ROWS = 30
"""About four for each coefficient."""
_REACH = 3
"""Points to each side of a row. The window passes motion of up to 6 Hz, and quiets a twice differenced position."""
_WINDOW = np.hanning(2 * _REACH + 3)[1:-1] / (_REACH + 1)
MOST_DELAY = 5
"""Points: 0.1 s."""
_STANDARD_ERRORS = 4
"""A coefficient's margin. It is wide since the errors are those of a model, and not independent."""
_NEGLIGIBLE = 1e-6
"""A term of the model that is this small beside the inertial one is rounding."""
_RIDGE = 1e-9
"""On columns of unit length. Terms that cannot be told apart get a huge margin, and no division by 0."""
_FRICTION = slice(4, 6)
"""Where v and sign(v) are among the terms."""
_TRUSTED_UNEXPLAINED = 0.2
"""Where more of the force's variance is left, something else acts on the joint, and the coefficients mean little."""


@dataclass(frozen=True)
class Coefficient:
    value: float
    margin: float


@dataclass(frozen=True)
class Regression:
    inertia: Coefficient
    gravity: Coefficient
    dissipation: float
    """The RMS of the friction terms along the velocity, over that of the inertial term. Positive if they brake."""
    squared_error: float
    unexplained: float
    """The share of the force's variance."""

    @property
    def direction(self) -> int:
        """1 if the force clearly accelerates the joint its own way, −1 if clearly the other way, and else 0.

        Friction that is read a little early or late looks like inertia, so where it is the larger it must agree.
        """
        is_clear = self.unexplained < _TRUSTED_UNEXPLAINED and abs(self.inertia.value) > self.inertia.margin
        sign = int(np.sign(self.inertia.value))
        is_contradicted = sign * self.dissipation < -1 or sign * self.gravity.value < -self.gravity.margin
        return sign if is_clear and not is_contradicted else 0


@dataclass(frozen=True, eq=False)
class Balance:
    grid: Grid
    rows: Array
    """The points of the grid at which the forces are compared."""
    is_whole: bool
    """Whether g, c and s are known. If not, a spring stands in for them."""
    flipped: int | None = None
    """The joint whose axis is taken as reversed."""
    laws: dict[int, Law] = field(default_factory=dict)
    """By the id of each moving joint that has one actuator, whose law is known."""

    @cached_property
    def regressions(self) -> dict[int, Regression]:
        """By the id of each joint that has enough data."""
        joints = (joint for joint in self.grid.joints if joint.id in self.laws)
        tried = {joint.id: self.regress(joint, self.laws[joint.id]) for joint in joints}
        return {joint: regression for joint, regression in tried.items() if regression}

    def direction(self, joint: Joint) -> int:
        """See `Regression.direction`."""
        return self.regressions[joint.id].direction if self.is_whole and joint.id in self.regressions else 0

    def with_flipped(self, joint: Joint) -> Balance:
        return replace(self, flipped=joint.id)

    def regress(self, joint: Joint, law: Law) -> Regression | None:
        """At the delay that leaves the least error. Rows at which the joint is on a stop are left out."""
        source = self.grid.source
        assert joint.command
        gear = source.gear(source.channels[joint.command].owner)
        around = _around(self.rows)
        delays = np.arange(MOST_DELAY + 1)[:, None, None]
        drives = law.drive[around - delays]
        unclipped = drives + law.feedback[around]
        clipped = np.clip(unclipped, *law.limits)
        forces = gear * clipped[..., 1:-1] @ _WINDOW
        drive_rates = np.where(clipped == unclipped, np.gradient(drives, axis=-1), 0.0)[..., 1:-1] @ _WINDOW

        terms = self.terms(joint)
        usable = np.isfinite(forces.sum(axis=0) + drive_rates.sum(axis=0)) & self.is_off_stops(joint)
        if usable.sum() < FEWEST_ROWS:
            return None
        candidates = (
            _least_squares(np.column_stack([terms, drive_rate])[usable], force[usable])
            for force, drive_rate in zip(forces, drive_rates, strict=True)
        )
        return min(candidates, key=lambda regression: regression.squared_error)

    def is_off_stops(self, joint: Joint) -> Array:
        """At each row."""
        model = self.grid.source.model
        low, high = model.jnt_range[joint.id] if model.jnt_limited[joint.id] else (-np.inf, np.inf)
        positions = self.grid.signals[joint.position][_around(self.rows)]
        return np.asarray(((positions > low) & (positions < high)).all(axis=1))

    def means(self, signal: Array, delays: Sequence[int] = (0,)) -> Array:
        """(delay, row): a signal of the grid, smoothed as the terms are."""
        return np.asarray(signal[_around(self.rows) - np.array(delays)[:, None, None]][..., 1:-1] @ _WINDOW)

    def terms(self, joint: Joint) -> Array:
        """(row, term): M₀ a, g, c, s, v and sign(v)."""
        model = self.grid.source.model
        dof = model.jnt_dofadr[joint.id]
        positions = self.grid.signals[joint.position][_around(self.rows)]
        position, velocity, acceleration = _motion(positions)
        inertial = model.dof_M0[dof] * acceleration
        directions = np.sign(positions[:, 2:] - positions[:, :-2]) @ _WINDOW
        if self.is_whole:
            rigid = self._rigid_body_terms[:, :, dof]
            rigid = rigid * (np.abs(rigid).max(axis=0) > _NEGLIGIBLE * np.abs(inertial).max())
        else:
            rigid = np.outer(position, [0.0, 0.0, 1.0])
        return np.column_stack([inertial, rigid, velocity, directions])

    @cached_property
    def _rigid_body_terms(self) -> Array:
        """(row, term, dof): g, c and s, each along the logged direction of its joint."""
        model = self.grid.source.model
        data = mujoco.MjData(model)
        signs = np.where(model.dof_jntid == self.flipped, -1.0, 1.0)
        positions = np.moveaxis(self.grid.poses[_around(self.rows)] * signs, 1, -1)
        link_inertias = model.dof_M0 - model.dof_armature
        terms = np.zeros((len(self.rows), 3, model.nv))
        for (weight, coupling, springs), qpos, qvel, qacc in zip(terms, *_motion(positions), strict=True):
            data.qpos = qpos
            data.qvel = 0.0
            data.qacc = qacc
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_tendon(model, data)
            mujoco.mj_comVel(model, data)
            mujoco.mj_passive(model, data)
            mujoco.mj_rne(model, data, 0, weight)
            data.qvel = qvel
            mujoco.mj_comVel(model, data)
            mujoco.mj_rne(model, data, 1, coupling)
            coupling -= weight + link_inertias * qacc
            weight -= data.qfrc_gravcomp
            springs[:] = -data.qfrc_spring
        return np.asarray(terms * signs)


def balance_of(grid: Grid, rows: Array | None = None, joints: list[Joint] | None = None) -> Balance:
    """By default of all moving joints, on rows from all of the data, whose windows overlap by no more than half.

    Rows with a contact, whose force is not logged, are left out where the poses tell.
    """
    source = grid.source
    if rows is None:
        rows = evenly(np.arange(0, grid.length, _REACH + 1), MOST_ROWS)
    rows = rows[(rows > _REACH + MOST_DELAY) & (rows < grid.length - _REACH - 1)]
    rows = rows[np.isfinite(grid.poses[_around(rows)]).all(axis=(1, 2))]
    is_whole = _is_whole(grid)
    if is_whole:
        ends_and_middles = (rows[:, None] + [-_REACH, 0, _REACH]).ravel()
        rows = rows[~touches(grid, ends_and_middles).reshape(-1, 3).any(axis=1)]
    driven = [source.driven_joint(actuator) for actuator in range(source.model.nactuator)]
    laws = {}
    for joint in joints or grid.moving_joints:
        if joint.command and driven.count(joint.id) == 1:
            laws[joint.id] = law_of(grid, source.channels[joint.command].owner)
    known_laws = {joint: law for joint, law in laws.items() if law and len(rows) >= FEWEST_ROWS}
    return Balance(grid, rows, is_whole, laws=known_laws)


def _is_whole(grid: Grid) -> bool:
    """Whether all joints are logged hinges and slides, with no closed chain, and actuators only on joints."""
    source = grid.source
    model = source.model
    on_joints = all(source.driven_joint(actuator) is not None for actuator in range(model.nactuator))
    return len(grid.joints) == model.nv and not model.neq and on_joints


def _around(rows: Array) -> Array:
    """(row, point): the points under each row's window, and one more at each end for differences."""
    return np.asarray(rows[:, None] + np.arange(-_REACH - 1, _REACH + 2))


def _motion(positions: Array) -> tuple[Array, Array, Array]:
    """The smoothed position, velocity and acceleration, from positions (..., point) as `_around` gives them."""
    velocities = (positions[..., 2:] - positions[..., :-2]) / (2 * STEP)
    accelerations = np.diff(positions, 2) / STEP**2
    return positions[..., 1:-1] @ _WINDOW, velocities @ _WINDOW, accelerations @ _WINDOW


def _least_squares(terms: Array, force: Array) -> Regression:
    """x = (AᵀA)⁻¹ Aᵀτ with the means taken out, and the standard errors √(diag (AᵀA)⁻¹ · ‖Ax − τ‖² / (n − p))."""
    terms = terms - terms.mean(axis=0)
    force = force - force.mean()
    lengths = np.linalg.norm(terms, axis=0)
    lengths[lengths == 0] = _RIDGE
    columns = terms / lengths
    inverse = np.linalg.inv(columns.T @ columns + _RIDGE * np.eye(len(lengths)))
    solution = inverse @ (columns.T @ force)
    squared_error = float(np.sum((columns @ solution - force) ** 2))
    variances = np.diag(inverse) * squared_error / (len(force) - len(lengths) - 1)
    inertia, gravity, *_ = map(Coefficient, solution / lengths, _STANDARD_ERRORS * np.sqrt(variances) / lengths)
    friction = columns[:, _FRICTION] @ solution[_FRICTION]
    dissipation = friction @ columns[:, _FRICTION.start] / max(abs(solution[0]), mujoco.mjMINVAL)
    return Regression(
        inertia, gravity, float(dissipation), squared_error, squared_error / (force @ force) if force.any() else 1.0
    )
