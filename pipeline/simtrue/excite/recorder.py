"""Playing a signal on a robot through the user's own two functions, and logging what it does."""

from __future__ import annotations

import contextlib
import itertools
import math
import signal as signals
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path

import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.errors import InputError, SimtrueError, suggest
from simtrue.excite import table

Row = dict[str, float]
"""Values at one instant, by channel."""
_PairsByPattern = Mapping[str, tuple[float, float]]

RETURN_SECONDS = 0.5
"""The length of the glide back to the centre pose: a prompt stop, but no jump."""
MAX_STALL = 0.25
"""Seconds. If the loop falls further behind than this, the robot is stopped: catching up would be a jump."""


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
) -> Path:
    """Play a file from `simtrue excite` at its own rate, and write the log `to`.

    `read()` returns readings by channel, such as {"qpos.knee": 0.3}. `send(commands)` gets commands by channel.
    `clamp` maps actuator patterns to the (low, high) that their commands are held within. `gains` maps them to
    (kp, kd); times `gain_scale`, these are sent and logged as `ctrl.<actuator>.kp` and `.kd`.

    However the run ends, the robot is stopped and the log is written; an error or Ctrl-C is then raised again.
    `stop()` does the stopping. Without it, the commands glide back to the signal's first ones, its centre pose.
    """
    target = Path(to)
    columns = table.read(Path(signal))
    times = columns.pop("time")
    if target.exists() or target.suffix != ".parquet":
        raise InputError(f"{target} must be a new .parquet file: a recording is never overwritten.")
    is_complete = all(np.isfinite(column).all() for column in columns.values())
    if not is_complete or not 0 <= gain_scale < math.inf:
        raise InputError(f"{signal} has empty commands, or gain_scale is not a number from 0 up. Nothing was sent.")
    columns = _clamped(columns, clamp or {})
    gain_commands = _gain_commands(list(columns), gains or {}, gain_scale)
    _check_writable(target)

    def commands_at(step: int) -> Row:
        return {name: float(column[step]) for name, column in columns.items()} | gain_commands

    rows: list[Row] = []
    last_sent = commands_at(0)
    clock = _Clock()
    try:
        for step, due in enumerate(times - times[0]):
            clock.wait_until(due)
            rows.append(_stamped_readings(read, clock))
            _check_on_time(clock.elapsed() - due)
            last_sent = commands_at(step)
            send(dict(last_sent))
            rows.append(last_sent | {"time": clock.epoch + clock.elapsed()})
    finally:
        with _ignoring_interrupts():
            try:
                if stop:
                    stop()
                else:
                    _glide(send, last_sent, commands_at(0), period=float(times[1] - times[0]))
            finally:
                _write_log(target, rows)
    return target


class _Clock:
    """Seconds since it was made, by a clock that never jumps. Adding `epoch` gives the time of day."""

    def __init__(self) -> None:
        self._began = time.perf_counter()
        self.epoch = time.time()

    def elapsed(self) -> float:
        return time.perf_counter() - self._began

    def wait_until(self, seconds: float) -> None:
        time.sleep(max(seconds - self.elapsed(), 0))


def _stamped_readings(read: Callable[[], Mapping[str, float]], clock: _Clock) -> Row:
    """The stamp is the middle of the call, since the sensors may be read at any time within it."""
    before = clock.elapsed()
    readings = {name: float(value) for name, value in read().items()}
    after = clock.elapsed()
    return readings | {"time": clock.epoch + (before + after) / 2}


def _check_on_time(seconds_behind: float) -> None:
    if seconds_behind > MAX_STALL:
        raise SimtrueError(
            f"The loop fell {seconds_behind:.2f} s behind. Make read and send faster, or lower the rate."
        )


def _clamped(columns: dict[str, Array], clamp: _PairsByPattern) -> dict[str, Array]:
    clamped = dict(columns)
    for channel, (low, high) in _by_channel(clamp, list(columns), "clamp").items():
        if not low <= high:
            raise InputError(f"The clamp of {channel} must be (low, high). Nothing was sent.")
        clamped[channel] = np.clip(columns[channel], low, high)
    return clamped


def _gain_commands(channels: list[str], gains: _PairsByPattern, scale: float) -> Row:
    commands = {}
    for channel, (kp, kd) in _by_channel(gains, channels, "gains").items():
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


def _check_writable(target: Path) -> None:
    """Find an unwritable folder before the robot moves."""
    table.write(target, {"time": [0.0]})
    target.unlink()


def _glide(send: Callable[[Row], None], start: Row, end: Row, period: float) -> None:
    """Move the commands along half a cosine, with one every `period` seconds."""
    if start == end:
        return
    steps = math.ceil(RETURN_SECONDS / period)
    for step in range(1, steps + 1):
        remaining = (1 + math.cos(math.pi * step / steps)) / 2
        send({name: end[name] + remaining * (start[name] - end[name]) for name in end})
        time.sleep(period)


def _write_log(target: Path, rows: list[Row]) -> None:
    """A row has either readings or commands, and NaN in the other columns."""
    if not rows:
        return
    names = dict.fromkeys(["time", *itertools.chain.from_iterable(rows)])
    columns = {}
    for name in names:
        columns[name] = np.array([row.get(name, np.nan) for row in rows])
    table.write(target, columns)


@contextlib.contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """A second Ctrl-C must not cut the stop short, nor lose the log."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signals.signal(signals.SIGINT, signals.SIG_IGN)
    try:
        yield
    finally:
        signals.signal(signals.SIGINT, previous)
