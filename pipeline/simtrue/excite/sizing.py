"""Making a signal as large as the limits allow.

A motion's *use* of a limit is the share of it that the motion reaches. Use is nearly proportional to amplitude, so
the iteration amplitude ← amplitude × target / use ends in a few simulations.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from simtrue.arrays import Array
from simtrue.excite.ensemble import Motion
from simtrue.excite.rehearsal import AT_LIMIT, Rehearsal

TARGET_USE = 0.9
"""The share of each limit that a signal is sized to reach. The rest is room for robots that were not simulated."""
FIRST_AMPLITUDE = 0.05
"""In the command's unit. It is small, since a motion that saturates or collides says little about the right size."""
_MAX_USE = 0.95
_MIN_USE = TARGET_USE - 0.06
"""Between these the search ends early, since joints that shake each other seldom all meet the target."""
_STEP_LIMITS = (0.2, 4)
"""The least and the greatest factor of one round. Friction and gravity spoil the proportion over larger steps."""
_SHORTEST_STEP = 0.25
"""Of the proportional step, in the logarithm. It keeps the shrinking rounds few."""
_SATURATED_FACTOR = 0.6
"""For an actuator at its force limit, whose clipped force does not show how far over it is."""
_CRASH_FACTOR = 0.7
"""For all actuators after a collision or a divergence, which does not show whose fault it was."""
_SHRINK_LIMITS = (0.3, 1)
"""As `_STEP_LIMITS`, once the rounds are spent and amplitudes may only shrink."""
_SHRINK_ROUNDS = 30
"""A bound that ends the loop. A signal that is still unsafe after these is refused by the caller."""
_ROUNDS_WITH_CONTACTS = 2
"""Few, since each simulates every robot with its contacts, and the rough size is known by then."""
_LEAST_USE = 1e-9
"""Keeps the factor finite for a joint that does not move."""


class Sized(NamedTuple):
    amplitudes: Array
    commands: Array
    motion: Motion
    """Under those commands."""


def size_for_all(rehearsal: Rehearsal, shape: Array, rounds: int, start: Array | None = None) -> Sized:
    """As `find_amplitudes`, but the `rounds` are spent without contacts, or else on the central robot alone."""
    if len(rehearsal.resting_pairs):
        rough = find_amplitudes(rehearsal.central(), shape, rounds, start)
        return find_amplitudes(rehearsal, shape, _ROUNDS_WITH_CONTACTS, rough.amplitudes)
    rough = find_amplitudes(rehearsal.in_free_space(), shape, rounds, start)
    return find_amplitudes(rehearsal, shape, 0, rough.amplitudes)


def find_amplitudes(rehearsal: Rehearsal, shape: Array, rounds: int, start: Array | None = None) -> Sized:
    """Each actuator's amplitude, at which the limits that it answers for are nearly reached and none is broken.

    `shape` is (time, actuator). For `rounds` simulations each amplitude moves toward its own target; after those, or
    after a crash, they only shrink. Friction makes use grow faster than amplitude, so an actuator that overshoots its
    target takes steps half as long from then on, in the logarithm.
    """
    amplitudes = np.full(shape.shape[1], FIRST_AMPLITUDE) if start is None else start
    has_crashed = False
    step_lengths = np.ones(len(amplitudes))
    last_factors = np.ones(len(amplitudes))
    for attempt in range(rounds + _SHRINK_ROUNDS):
        commands = rehearsal.hold + shape * amplitudes
        motion = rehearsal.play(commands)
        latest = Sized(amplitudes, commands, motion)
        if motion.diverged or motion.collides.any():
            has_crashed = True
            amplitudes = _CRASH_FACTOR * amplitudes
            continue
        use = _use_by_actuator(rehearsal, motion)
        may_grow = attempt < rounds and not has_crashed
        if use.max() < _MAX_USE and (use.min() > _MIN_USE or not may_grow):
            break
        factors = _factors_to_target(use, motion) if may_grow else _factors_to_safety(use)
        has_overshot = np.log(factors) * np.log(last_factors) < 0
        step_lengths = np.where(has_overshot, np.maximum(step_lengths / 2, _SHORTEST_STEP), step_lengths)
        amplitudes = amplitudes * factors**step_lengths
        last_factors = factors
    return latest


def _use_by_actuator(rehearsal: Rehearsal, motion: Motion) -> Array:
    """The greatest use among the limits that each actuator answers for.

    Those are its force, its own joint and the passive joints; or all joints, if it drives none directly. All
    answer for the contacts that the robot rests on.
    """
    joints = np.array(rehearsal.limits.joints)
    driven_joints = [rehearsal.experiment.source.driven_joint(i) for i in range(len(rehearsal.hold))]
    is_passive = np.array([joint not in driven_joints for joint in joints])
    use_by_joint = np.maximum(motion.use["position"], motion.use["velocity"])
    joint_use = []
    for driven in driven_joints:
        is_driven = joints == driven
        answered_for = use_by_joint[is_driven | is_passive] if is_driven.any() else use_by_joint
        joint_use.append(answered_for.max())
    own_use = np.maximum(joint_use, motion.use["force"])
    return np.asarray(np.maximum(own_use, motion.use["contact"].max(initial=0)))


def _factors_to_target(use: Array, motion: Motion) -> Array:
    proportional = TARGET_USE / np.maximum(use, _LEAST_USE)
    is_saturated = motion.use["force"] >= AT_LIMIT
    return np.clip(np.where(is_saturated, _SATURATED_FACTOR, proportional), *_STEP_LIMITS)


def _factors_to_safety(use: Array) -> Array:
    """A joint may be shaken by its neighbours, so those that keep their limits give way too, by the square root."""
    factor = np.clip(TARGET_USE / use.max(), *_SHRINK_LIMITS)
    return np.asarray(factor ** np.where(use >= _MAX_USE, 1.0, 0.5))
