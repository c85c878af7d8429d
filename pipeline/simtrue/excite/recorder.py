"""Playing a signal on a robot through the user's own two functions, and logging what it does."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path

import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.errors import InputError, SimtrueError, suggest
from simtrue.excite import table
from simtrue.excite.envelope import Envelope, Row, Watch, near_commands
from simtrue.excite.interrupts import Interrupts
from simtrue.excite.journal import Journal

_PairsByPattern = Mapping[str, tuple[float, float]]

RETURN_SECONDS = 0.5
"""The length of the glide back to the centre pose: a prompt stop, but no jump."""
MAX_STALL = 0.25
"""Seconds. If the loop falls further behind than this, the robot is stopped: catching up would be a jump.

So it is if a call to `read` or `send` hangs, or a joint goes unread, for about as long.
"""


def record(
    signal: str | PathLike[str],
    to: str | PathLike[str],
    *,
    read: Callable[[], Mapping[str, float]],
    send: Callable[[Row], None],
    stop: Callable[[], None] | None = None,
    clamp: Mapping[str, tuple[float, float]] | None = None,
    gains: Mapping[str, tuple[float, float]] | None = None,
    gain_scale: float = 1.0,
    start: Mapping[str, tuple[float, float]] | None = None,
) -> Path:
    """Play a file from `simtrue excite` at its own rate, and write the log `to`.

    `read()` returns readings by channel, such as {"qpos.knee": 0.3}. `send(commands)` gets commands by channel.
    `clamp` maps actuator patterns to the (low, high) that their commands are held within. `gains` maps them to
    (kp, kd); times `gain_scale`, these are sent and logged as `ctrl.<actuator>.kp` and `.kd`.

    Nothing is sent unless the robot is read near the pose that the signal begins in. `start` replaces that pose: it
    maps names of readings to the (low, high) that each must begin within.

    However the run ends, the robot is stopped and the log is written; an error or Ctrl-C is then raised again, and
    SIGTERM or SIGHUP raises `SystemExit`. `stop()` does the stopping. Without it, the commands glide back to the
    signal's first ones, its centre pose.
    """
    columns = table.read(Path(signal))
    times = columns.pop("time")
    journal = Journal(Path(to))
    gain_commands = _gain_commands(list(columns), gains or {}, gain_scale)
    if not all(np.isfinite(column).all() for column in columns.values()):
        raise InputError(f"{signal} has empty commands. Fill them in. Nothing was sent.")
    designed = table.read_envelope(Path(signal))
    columns = _clamped(columns, clamp or {}, keep_first=designed is not None)

    def commands_at(step: int) -> Row:
        return {name: float(column[step]) for name, column in columns.items()} | gain_commands

    first_readings = _readings(read)
    envelope = designed or near_commands(commands_at(0), first_readings)
    if start is not None:
        envelope = Envelope(start, envelope.limits)
    envelope.check_start(first_readings, str(signal), must_see_a_joint=start is None)
    envelope.check_gains(gain_commands, str(signal))
    watch = Watch(envelope, first_readings, MAX_STALL)

    last_sent = commands_at(0)
    with Interrupts() as interrupts, journal:
        clock = _Clock()
        try:
            with interrupts.allowed():
                for step, due in enumerate(times - times[0]):
                    interrupts.expect_progress(max(due - clock.elapsed(), 0) + 2 * MAX_STALL)
                    clock.wait_until(due)
                    readings = _stamped_readings(read, clock)
                    journal.add(readings)
                    watch.check(readings)
                    _check_on_time(clock.elapsed() - due)
                    interrupts.check()
                    last_sent = commands_at(step)
                    send(dict(last_sent))
                    journal.add(last_sent | {"time": clock.epoch + clock.elapsed()})
        finally:
            if stop:
                stop()
            else:
                _glide(send, last_sent, commands_at(0), period=float(times[1] - times[0]))
    return Path(to)


class _Clock:
    """Seconds since it was made, by a clock that never jumps. Adding `epoch` gives the time of day."""

    def __init__(self) -> None:
        self._began = time.perf_counter()
        self.epoch = time.time()

    def elapsed(self) -> float:
        return time.perf_counter() - self._began

    def wait_until(self, seconds: float) -> None:
        time.sleep(max(seconds - self.elapsed(), 0))


def _readings(read: Callable[[], Mapping[str, float]]) -> Row:
    return {name: float(value) for name, value in read().items()}


def _stamped_readings(read: Callable[[], Mapping[str, float]], clock: _Clock) -> Row:
    """The stamp is the middle of the call, since the sensors may be read at any time within it."""
    before = clock.elapsed()
    readings = _readings(read)
    after = clock.elapsed()
    return readings | {"time": clock.epoch + (before + after) / 2}


def _check_on_time(seconds_behind: float) -> None:
    if seconds_behind > MAX_STALL:
        raise SimtrueError(
            f"The loop fell {seconds_behind:.2f} s behind. Make read and send faster, or lower the rate."
        )


def _clamped(columns: dict[str, Array], clamp: _PairsByPattern, keep_first: bool) -> dict[str, Array]:
    """With `keep_first`, the first commands must stay as they are, since the robot's start is held against them."""
    clamped = dict(columns)
    for channel, (low, high) in _by_channel(clamp, list(columns), "clamp").items():
        if not low <= high:
            raise InputError(f"The clamp of {channel} must be (low, high). Nothing was sent.")
        first = columns[channel][0]
        if keep_first and not low <= first <= high:
            raise InputError(
                f"The clamp of {channel} leaves out the signal's first command, {first:.3g}, so the joint would jump. "
                "Widen it, or move excite.centre inside it. Nothing was sent."
            )
        clamped[channel] = np.clip(columns[channel], low, high)
    return clamped


def _gain_commands(channels: list[str], gains: _PairsByPattern, scale: float) -> Row:
    if not 0 <= scale < math.inf:
        raise InputError("gain_scale must be a number from 0 up. Nothing was sent.")
    commands = {}
    for channel, (kp, kd) in _by_channel(gains, channels, "gains").items():
        if not (0 <= kp < math.inf and 0 <= kd < math.inf):
            raise InputError(f"The gains of {channel} must be numbers from 0 up. Nothing was sent.")
        commands[f"{channel}.kp"] = kp * scale
        commands[f"{channel}.kd"] = kd * scale
    return commands


def _by_channel(stated: _PairsByPattern, channels: list[str], argument: str) -> dict[str, tuple[float, float]]:
    """A pattern that matches nothing is refused: a misspelt clamp must not leave a joint free."""
    actuators = [channel.removeprefix("ctrl.") for channel in channels]
    for pattern in stated:
        if not patterns.select(pattern, actuators):
            raise InputError(
                f"{argument}: the signal has no actuator '{pattern}'. {suggest(pattern, actuators)} Nothing was sent."
            )
    pairs = {}
    for channel, actuator in zip(channels, actuators, strict=True):
        governing = patterns.winner(stated, actuator, argument)
        if governing is not None:
            pairs[channel] = stated[governing]
    return pairs


def _glide(send: Callable[[Row], None], start: Row, end: Row, period: float) -> None:
    """Move the commands along half a cosine, with one every `period` seconds.

    A bus that drops one command must not leave the robot at the one before, so only the last may raise an error.
    """
    if start == end:
        return
    steps = math.ceil(RETURN_SECONDS / period)
    for step in range(1, steps):
        remaining = (1 + math.cos(math.pi * step / steps)) / 2
        with contextlib.suppress(Exception):
            send({name: end[name] + remaining * (start[name] - end[name]) for name in end})
        time.sleep(period)
    send(dict(end))
