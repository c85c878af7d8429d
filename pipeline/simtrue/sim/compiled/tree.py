"""One step of a kinematic tree, from its mass matrix M and what acts at its joints.

The acceleration a solves M a = τ + f(a), where each joint's friction and stop give

    f = clip(D (a* - a), ±frictionloss) + [D' (a*' - a), if that pushes away from the stop].

That is linear once it is known which joints slide and which stops push. The guess is corrected until it holds, by
block principal pivoting (Júdice and Pires, 1994). The last step's guess is mostly right at once.

A fixed tendon is one more `Joint`, whose position is a sum c · q. What acts on it acts on the joints through c.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import mujoco

from simtrue.sim.compiled.joints import Joint
from simtrue.sim.compiled.scalars import Number, where

Matrix = dict[tuple[int, int], Number]
"""Symmetric. It has (i, j) where the joint j is i or an ancestor of it, and parents come first."""
Tendons = Sequence[dict[int, Number]]
"""The coefficients of each, by joint. In a list of `Joint`s, the tendons follow the joints."""

_IN_BLOCKS = 5
"""Corrections. Changing all wrong guesses at once can cycle, so after these only the first is changed, which cannot."""
_MOST_CORRECTIONS = 200
_ROUNDING = 1e-11
"""Of the friction. A joint on the very edge of sliding may be taken either way."""


class Guess(NamedTuple):
    corrections: Number
    """So far in this step; 0 once it holds."""
    sliding: Sequence[Number]
    """By joint: the sign of its friction, or 0 if it sticks."""
    pushing: Sequence[Number]
    forces: Sequence[Number]
    """f."""
    accelerations: Sequence[Number]


class State(NamedTuple):
    positions: Sequence[Number]
    velocities: Sequence[Number]
    is_sound: Number


def corrected(guess: Guess, mass: Matrix, joints: Sequence[Joint], tendons: Tendons) -> Guess:
    stiffnesses = []
    torques = []
    for joint, sliding, pushing in zip(joints, guess.sliding, guess.pushing, strict=True):
        friction = where((sliding == 0) & (joint.frictionloss > 0), joint.friction.stiffness, 0.0)
        stop = where(joint.away, pushing * joint.stop.stiffness, 0.0)
        stiffnesses.append(friction + stop)
        torques.append(sliding * joint.frictionloss + friction * joint.friction.reference + stop * joint.stop.reference)
    diagonal = [joint.armature + stiffness for joint, stiffness in zip(joints, stiffnesses, strict=True)]
    driving = [joint.torque + torque for joint, torque in zip(joints, torques, strict=True)]
    accelerations = _accelerations(_factored(mass, diagonal, tendons), driving, tendons)

    has_changed: Number = False
    may_change: Number = True
    following: tuple[list[Number], list[Number]] = [], []
    for joint, acceleration, *guessed in zip(joints, accelerations, guess.sliding, guess.pushing, strict=True):
        for own, before, after in zip(following, guessed, _implied(joint, acceleration, guessed[0]), strict=True):
            own.append(where(may_change, after, before))
            has_changed = has_changed | ~(before == after)
            may_change = ~has_changed | (guess.corrections < _IN_BLOCKS)
    forces = [torque - k * a for torque, k, a in zip(torques, stiffnesses, accelerations, strict=True)]
    goes_on = has_changed & (guess.corrections < _MOST_CORRECTIONS)
    return Guess(where(goes_on, guess.corrections + 1, 0.0), *following, forces, accelerations)


def _implied(joint: Joint, acceleration: Number, sliding: Number) -> tuple[Number, Number]:
    """The next guess of `sliding` and `pushing`. A joint that turns round first sticks."""
    holding = joint.friction.stiffness * (joint.friction.reference - acceleration)
    breaks_away = where(abs(holding) > (1 + _ROUNDING) * joint.frictionloss, where(holding > 0, 1.0, -1.0), 0.0)
    slides_on = where(sliding * holding >= joint.frictionloss, sliding, 0.0)
    sliding = where(joint.frictionloss > 0, where(sliding == 0, breaks_away, slides_on), sliding)
    return sliding, 1 * (joint.away * (joint.stop.reference - acceleration) > 0)


def stepped(
    state: State, mass: Matrix, joints: Sequence[Joint], tendons: Tendons, forces: Sequence[Number], dt: Number
) -> State:
    """Semi-implicit Euler, with implicit damping B: (M + dt B) a = τ + f."""
    factors = _factored(mass, [joint.armature + joint.implicit_damping for joint in joints], tendons)
    driving = [joint.torque + force for joint, force in zip(joints, forces, strict=True)]
    accelerations = _accelerations(factors, driving, tendons)[: len(state.positions)]
    velocities = [velocity + dt * a for velocity, a in zip(state.velocities, accelerations, strict=True)]
    positions = [position + dt * velocity for position, velocity in zip(state.positions, velocities, strict=True)]
    is_sound = state.is_sound & (sum(map(abs, accelerations)) < mujoco.mjMAXVAL)
    return State(positions, velocities, is_sound)


def inverse_diagonal(mass: Matrix, armatures: Sequence[Number], tendons: Tendons) -> list[Number]:
    """Of M⁻¹; and for each tendon, cᵀ M⁻¹ c."""
    factors = _factored(mass, armatures, tendons)
    rows = range(len(armatures))
    return [_accelerations(factors, [float(i == j) for i in rows], tendons)[j] for j in rows]


def along(tendon: dict[int, Number], of_joints: Sequence[Number]) -> Number:
    return sum(coefficient * of_joints[j] for j, coefficient in tendon.items())


def _accelerations(factors: Matrix, forces: Sequence[Number], tendons: Tendons) -> list[Number]:
    """Of the joints and the tendons, under forces on both."""
    count = len(forces) - len(tendons)
    torques = list(forces[:count])
    for tendon, force in zip(tendons, forces[count:], strict=True):
        for j, coefficient in tendon.items():
            torques[j] = torques[j] + coefficient * force
    of_joints = _solved(factors, torques)
    return [*of_joints, *(along(tendon, of_joints) for tendon in tendons)]


def _factored(mass: Matrix, added: Sequence[Number], tendons: Tendons) -> Matrix:
    """M + A = Lᵀ D L, which keeps M's zeros (Featherstone, 2008, table 6.3). The diagonal holds 1 / D.

    A has each joint's `added` inertia on its diagonal, and c cᵀ times each tendon's.
    """
    diagonal = added[: len(added) - len(tendons)]
    factors = {(i, j): entry + diagonal[i] if i == j else entry for (i, j), entry in mass.items()}
    for tendon, inertia in zip(tendons, added[len(diagonal) :], strict=True):
        for j, i in itertools.combinations_with_replacement(sorted(tendon), 2):
            factors[i, j] = factors[i, j] + inertia * tendon[i] * tendon[j]
    for k in reversed(range(len(diagonal))):
        factors[k, k] = 1 / factors[k, k]
        ancestors = [i for i in reversed(range(k)) if (k, i) in factors]
        for place, i in enumerate(ancestors):
            ratio = factors[k, i] * factors[k, k]
            for j in ancestors[place:]:
                factors[i, j] = factors[i, j] - ratio * factors[k, j]
            factors[k, i] = ratio
    return factors


def _solved(factors: Matrix, right: Sequence[Number]) -> list[Number]:
    x = list(right)
    below = sorted((i, j) for i, j in factors if i != j)
    for i, j in reversed(below):
        x[j] = x[j] - factors[i, j] * x[i]
    x = [entry * factors[i, i] for i, entry in enumerate(x)]
    for i, j in below:
        x[i] = x[i] - factors[i, j] * x[j]
    return x
