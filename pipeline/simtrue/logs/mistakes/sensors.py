"""An IMU whose parts contradict each other, and torque readings with the wrong sign."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.mistakes import forces, frames
from simtrue.logs.mistakes.cures import amended, scaled, with_cure
from simtrue.logs.mistakes.grid import Grid

_OPPOSED = -0.5
"""A correlation. Even a poor model's law goes with the torque that the motor gave."""
_IN_UNITS_OF_G = 0.2
"""How near a walker's mean reading is to 1, if it is in g."""
_LEAST_OF_GRAVITY = 0.7
"""Of that mean, along the vertical. A bias or a tilted mount leaves far more."""


def check(grid: Grid) -> Iterator[Finding]:
    yield from _gyro_axes(grid)
    yield from _accelerometer(grid)
    yield from _torque_signs(grid)


def _gyro_axes(grid: Grid) -> Iterator[Finding]:
    """Each axis is held against the orientation's rate about every axis, both ways round."""
    readings = []
    for orientation in frames.orientations(grid):
        rates = frames.spin_of(frames.quaternions_of(grid, orientation.channels, False), orientation.mount)
        for own, name in enumerate(orientation.spin):
            choices = [((own + step) % 3, sign) for step in range(3) for sign in (1, -1)]
            best = frames.best_reading(grid.table([name]), [sign * rates[:, [axis]] for axis, sign in choices])
            if best:
                axis, sign = choices[best]
                readings.append((name, f"{name} reads the turning about {'-' * (sign < 0)}{'xyz'[axis]}"))
    if readings:
        names, texts = zip(*readings, strict=True)
        message = (
            f"The angular velocity contradicts the orientation: by that, {listed(texts)}. See which of them has other "
            "axes than the model's. Map its columns under signals in params.yaml, with `scale: -1` for a sign."
        )
        yield Finding("imu_misread", names, message)


def _accelerometer(grid: Grid) -> Iterator[Finding]:
    """On average, a walker's accelerometer reads gravity."""
    walks = [segment.walk for segment in grid.aligned.fit if segment.walk and segment.walk.accelerometer]
    if not walks:
        return
    upward = [np.sum(walk.kinematics.base_acceleration[:, 3:] * walk.kinematics.axes[:, 2], axis=1) for walk in walks]
    mean = float(np.concatenate(upward).mean())
    gravity = float(np.linalg.norm(grid.source.model.opt.gravity))
    if mean > _LEAST_OF_GRAVITY * gravity:
        return
    names = tuple(f"sensor.{walks[0].accelerometer}.{axis}" for axis in range(3))
    message = f"The accelerometer reads {mean:.2g} upward on average, where gravity gives {gravity:.3g}."
    if abs(mean - 1) < _IN_UNITS_OF_G:
        in_g = amended(grid, {name: {"unit": "g"} for name in names})
        yield with_cure("imu_misread", names, f"{message} It seems to be in g. Use these settings:", in_g)
    else:
        cure = "Log its raw readings, with gravity in them, and map them to the axes of the model's site."
        yield Finding("imu_misread", names, f"{message} {cure}")


def _torque_signs(grid: Grid) -> Iterator[Finding]:
    opposed = []
    for name in grid.measured:
        channel = grid.source.channels[name]
        law = forces.law_of(grid, channel.owner) if channel.field == "actuator_force" else None
        if law is None:
            continue
        pairs = np.column_stack([grid.signals[name], law.drive + law.feedback])
        pairs = pairs[np.isfinite(pairs).all(axis=1)]
        if len(pairs) >= frames.FEWEST_POINTS and np.ptp(pairs, axis=0).all() and np.corrcoef(pairs.T)[0, 1] < _OPPOSED:
            opposed.append(name)
    if opposed:
        message = f"{listed(opposed)} go against the force that their commands ask for. Use these settings:"
        yield with_cure("flipped_sign", tuple(opposed), message, scaled(grid, dict.fromkeys(opposed, -1)))
