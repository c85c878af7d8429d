"""Each window's initial state: a guess from the log, and the small moves from it that a fit adds."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue import rotations
from simtrue.arrays import Array, Values
from simtrue.identify import hidden
from simtrue.identify.rollout import roll
from simtrue.identify.setup import Setup
from simtrue.identify.windows import Pack, Window

LEAD_IN = 0.5
"""Seconds simulated before a window, to find the part of its state that no sensor shows."""


class StateSpace:
    """Offsets to qpos (in the tangent space), qvel and act, in units of a weak prior's width."""

    def __init__(self, setup: Setup) -> None:
        plant = setup.plant
        self.model = model = plant.model
        filtered = [model.actuator_actadr[i] + model.actuator_actnum[i] - 1 for i in plant.filters]
        self.acts = np.setdiff1d(np.arange(model.na), filtered)
        """The activations that do not follow from the commands alone."""
        self.size = 2 * model.nv + len(self.acts)
        dofs, places, self.turns = list[int](), list[int](), []
        self.lengths = np.ones(model.nv)
        for kind, address, dof in zip(model.jnt_type, model.jnt_qposadr, model.jnt_dofadr, strict=True):
            plain = {int(mujoco.mjtJoint.mjJNT_FREE): 3, int(mujoco.mjtJoint.mjJNT_BALL): 0}.get(int(kind), 1)
            dofs += range(dof, dof + plain)
            places += range(address, address + plain)
            if plain != 1:
                self.turns.append((address + plain, dof + plain))
            if kind != mujoco.mjtJoint.mjJNT_HINGE:
                self.lengths[dof : dof + plain] = max(setup.source.size, 0.1)
        self.dofs, self.places = np.array(dofs, np.intp), np.array(places, np.intp)

    def widths(self, guesses: Array) -> Array:
        acts = guesses[:, self.model.nq + self.model.nv + self.acts]
        return np.concatenate([0.3 * self.lengths, 3 * self.lengths, np.sqrt(np.mean(acts**2, axis=0)) + 1e-9])

    def moved(self, starts: Array, offsets: Array) -> Array:
        """`starts` plus offsets in SI, which may have more leading axes."""
        nq, nv = self.model.nq, self.model.nv
        found = np.broadcast_to(starts, (*offsets.shape[:-1], starts.shape[-1])).copy()
        found[..., self.places] += offsets[..., self.dofs]
        for address, dof in self.turns:
            turn = rotations.exp(offsets[..., dof : dof + 3])
            found[..., address : address + 4] = rotations.multiply(found[..., address : address + 4], turn)
        found[..., nq : nq + nv] += offsets[..., nv : 2 * nv]
        found[..., nq + nv + self.acts] += offsets[..., 2 * nv :]
        return found


def guess(setup: Setup, pack: Pack, values: Values) -> Array:
    """(window, qpos + qvel + act). `values` has one entry per parameter."""
    model = pack.plant.model
    starts = np.array([_from_log(setup, pack, window, window.start) for window in pack.windows])
    own_acts = model.nq + model.nv + StateSpace(setup).acts
    if not setup.unseen_heights and not len(own_acts):
        return starts
    before = round(LEAD_IN / pack.plant.dt)
    earlier = [
        _from_log(setup, pack, w, max(w.start - before * pack.plant.dt, w.segment.time[0])) for w in pack.windows
    ]
    own = setup.per_window(values, pack.logs, 1)
    led = roll(setup, pack, own, np.array(earlier)[None], ("qpos", "qvel", "act"), pack.plant.dt, before + 1, before)
    ends = np.concatenate([array[:, -1] for array in led.fields.values()], axis=1)
    taken = slice(None) if setup.unseen_heights else own_acts  # feet and base must agree to a hair
    starts[:, taken] = np.where(led.failed[:, None], starts[:, taken], ends[:, taken])
    return starts


def _from_log(setup: Setup, pack: Pack, window: Window, at: float) -> Array:
    model = pack.plant.model
    values, slopes = _near(window, at)
    qpos, rate = np.array(model.key_qpos[0] if model.nkey else model.qpos0), np.zeros(model.nq)
    seen = np.zeros(model.nq, bool)
    readings = [(c.state, k) for k, c in enumerate(setup.channels) if c.state and np.isfinite(values[k])]
    for (field, index), column in readings:
        if field == "qpos":
            qpos[index], rate[index], seen[index] = values[column], slopes[column], True
    mujoco.mj_normalizeQuat(model, qpos)
    qvel, later = np.zeros(model.nv), qpos + 1e-4 * rate
    mujoco.mj_normalizeQuat(model, later)
    mujoco.mj_differentiatePos(model, qvel, 1e-4, qpos, later)
    for (field, index), column in readings:
        if field == "qvel":
            qvel[index] = values[column]
    if not seen.all():
        hidden.complete(setup, model, qpos, qvel, seen, values)
    return np.concatenate([qpos, qvel, np.zeros(model.na)])


def _near(window: Window, at: float) -> tuple[Array, Array]:
    """Each channel's value at a time, and its slope from a parabola through the samples around."""
    time, table = window.segment.time, window.segment.measured
    row = int(np.searchsorted(time, at))
    rows = slice(max(row - 400, 0), row + 400)
    time, table = time[rows] - at, table[rows]
    values, slopes = np.full(table.shape[1], np.nan), np.zeros(table.shape[1])
    sampled = np.isfinite(table)
    alike: dict[bytes, list[int]] = {}
    for column, mask in enumerate(np.ascontiguousarray(sampled.T)):
        alike.setdefault(mask.tobytes(), []).append(column)
    for columns in alike.values():
        own = np.flatnonzero(sampled[:, columns[0]])
        if len(own) < 3:
            continue
        distance = np.abs(time[own])
        own = own[distance <= max(0.012, np.sort(distance)[min(4, len(own) - 1)])]
        reach, block = np.abs(time[own]).max(), table[own][:, columns]
        slopes[columns] = np.linalg.lstsq(np.vander(time[own] / reach, 3), block, rcond=None)[0][1] / reach
        below, share = divmod(float(np.interp(0.0, time[own], np.arange(len(own)))), 1)
        values[columns] = (1 - share) * block[int(below)] + share * block[min(int(below) + 1, len(own) - 1)]
    return values, slopes
