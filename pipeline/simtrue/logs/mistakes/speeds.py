"""Commands that are a speed loop's targets, where the model has a torque motor.

Such a joint's speed follows the command: u = (v + τ v̇ + f sign v + γ g) / s, with s a little under 1. A torque does the
same only against a damping that happens to be 1 N m s/rad. Nothing else in a log tells the two apart, so a fit may
follow it perfectly, with every value too large by one factor.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.mistakes.balance import FEWEST_ROWS, MOST_DELAY, Balance
from simtrue.logs.mistakes.cures import with_cure
from simtrue.logs.mistakes.grid import STEP, rate
from simtrue.model.channels import actuator_name

_GAINS = (0.7, 1.1)
"""Of s = kd / (kd + damping). An integral term makes it 1, and may overshoot."""
_MOST_LEFT = 0.25
"""Of the speed's RMS. With more, something else moves the joint."""
_LEAST_CORRELATION = 0.7
"""Of the speed and the delayed command. Where inertia or weight takes half of a command, it is no target."""
_MOST_FRICTION = 0.25
"""Of the command's RMS. A speed loop is tuned so that friction costs it little speed."""
_SLACK = 4
"""A model's damping or inertia may be off by a factor of three, and its estimate here by a little more."""


def check(balance: Balance) -> Iterator[Finding]:
    grid = balance.grid
    motors = sent_speeds(balance)
    if not motors:
        return
    names = tuple(grid.commands[actuator] for actuator in motors)
    message = (
        f"The commands {listed(names)} look like speed targets, since the joints turn as fast as they say, but the "
        "model takes them as torques. If they are torques, give the joints their large damping in the model. If not, "
        "use these settings, with each loop's gain as kd if you know it:"
    )
    loops: dict[str, object] = {actuator_name(grid.source.model, actuator): {} for actuator in motors}
    yield with_cure("speed_commands", names, message, {"speed_loops": loops})


def sent_speeds(balance: Balance) -> list[int]:
    """The torque motors whose joints follow their commands.

    One joint among many may have such a damping by chance, as a geared one with much dry friction does. So it takes
    two, or half of all, and one of them must lose little to friction.
    """
    source = balance.grid.source
    motors = {joint: i for joint, i in source.sole_actuators.items() if source.is_motor(i) and i not in source.pd}
    losses = {i: loss for joint, i in motors.items() if (loss := _friction_if_following(balance, joint, i)) is not None}
    is_no_chance = len(losses) >= min(2, len(motors) / 2) and min(losses.values(), default=np.inf) < _MOST_FRICTION
    return list(losses) if is_no_chance else []


def _friction_if_following(balance: Balance, joint: int, actuator: int) -> float | None:
    """f over the command's RMS, at the best delay. A model whose damping and inertia give such a motion is believed."""
    grid = balance.grid
    model = grid.source.model
    terms = _terms(balance, joint) if actuator in grid.commands else None
    if terms is None:
        return None
    commands = balance.means(grid.signals[grid.commands[actuator]], range(MOST_DELAY + 1)).T
    usable = np.isfinite(terms).all(axis=1) & np.isfinite(commands).all(axis=1)
    terms, commands = terms[usable], commands[usable]
    if len(terms) < FEWEST_ROWS or not np.ptp(commands, axis=0).all() or not np.ptp(terms[:, 0]):
        return None
    coefficients = np.linalg.lstsq(terms, commands, rcond=None)[0]
    errors = np.std(terms @ coefficients - commands, axis=0)
    delay = int(np.argmin(errors))
    per_speed, per_acceleration = coefficients[:2, delay]
    is_one_to_one = _GAINS[0] * per_speed < 1 < _GAINS[1] * per_speed
    goes_with_it = np.corrcoef(terms[:, 0], commands.T)[0, 1:].max() > _LEAST_CORRELATION

    torque = abs(grid.source.gear(actuator) * model.actuator_gainprm[actuator, 0])
    dof = model.jnt_dofadr[joint]
    is_damped = torque / _SLACK < model.dof_damping[dof] < torque * _SLACK
    is_believed = is_damped and model.dof_M0[dof] < _SLACK * torque * (per_acceleration + delay * STEP)
    follows = is_one_to_one and goes_with_it and errors[delay] < _MOST_LEFT * terms[:, 0].std() and not is_believed
    return float(coefficients[2, delay] / np.sqrt(np.mean(commands**2))) if follows else None


def _terms(balance: Balance, joint: int) -> Array | None:
    """(row, term): v, v̇, sign v and the load. Where the model cannot give that, a sine and a cosine stand for it."""
    grid = balance.grid
    model = grid.source.model
    velocity = grid.states.get(("qvel", model.jnt_dofadr[joint]))
    logged = next((each for each in grid.joints if each.id == joint), None)
    if not grid.source.is_scalar(joint) or not (velocity or logged) or len(balance.rows) < FEWEST_ROWS:
        return None
    angle = grid.signals[logged.position] if logged else np.zeros(grid.length)
    speed = grid.signals[velocity] if velocity else rate(angle)
    signals = (speed, rate(speed), np.sign(speed), np.sin(angle), np.cos(angle))
    terms = np.vstack([balance.means(signal) for signal in signals]).T
    return np.column_stack([terms[:, :3], balance.terms(logged)[:, 1:4]]) if logged and balance.is_whole else terms
