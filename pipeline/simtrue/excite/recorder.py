"""Playing a signal on a robot through the user's own two functions, and logging what it does."""

from __future__ import annotations

import contextlib
import math
import signal as signals
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path

import numpy as np

from simtrue import patterns
from simtrue.errors import InputError, SimtrueError, suggest
from simtrue.excite import table

Row = dict[str, float]
RETURN_SECONDS = 0.5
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
    target, columns = Path(to), table.read(Path(signal))
    times = columns.pop("time")
    if target.exists() or target.suffix != ".parquet":
        raise InputError(f"{target} must be a new .parquet file: a recording is never overwritten.")
    if not all(np.isfinite(column).all() for column in columns.values()) or not 0 <= gain_scale < math.inf:
        raise InputError(f"{signal} has empty commands, or gain_scale is not a number from 0 up. Nothing was sent.")
    for name, (low, high) in _by_channel(clamp, list(columns), "clamp").items():
        if not low <= high:
            raise InputError(f"The clamp of {name} must be (low, high). Nothing was sent.")
        columns[name] = np.clip(columns[name], low, high)
    scaled = {
        f"{name}.{prop}": gain * gain_scale
        for name, pair in _by_channel(gains, list(columns), "gains").items()
        for prop, gain in zip(("kp", "kd"), pair, strict=True)
    }
    table.write(target, {"time": [0.0]})  # finds an unwritable folder before the robot moves
    target.unlink()

    def command(k: int) -> Row:
        return {name: float(column[k]) for name, column in columns.items()} | scaled

    rows: list[Row] = []
    sent, began, epoch = command(0), time.perf_counter(), time.time()
    try:
        for k, due in enumerate(times - times[0]):
            time.sleep(max(began + due - time.perf_counter(), 0))
            before, readings = time.perf_counter(), {name: float(x) for name, x in read().items()}
            now = time.perf_counter()
            rows.append(readings | {"time": epoch + (before + now) / 2 - began})
            if (behind := now - began - due) > MAX_STALL:
                raise SimtrueError(
                    f"The loop fell {behind:.2f} s behind. Make read and send faster, or lower the rate."
                )
            send(dict(sent := command(k)))
            rows.append(sent | {"time": epoch + time.perf_counter() - began})
    finally:
        with _undisturbed():
            try:
                stop() if stop else _glide(send, sent, command(0), float(times[1] - times[0]))
            finally:
                if rows:
                    names = dict.fromkeys(["time", *(name for row in rows for name in row)])
                    table.write(target, {name: np.array([row.get(name, np.nan) for row in rows]) for name in names})
    return target


def _by_channel(
    stated: Mapping[str, tuple[float, float]] | None, channels: list[str], key: str
) -> dict[str, tuple[float, float]]:
    """A pattern that matches nothing is refused: a misspelt clamp must not leave a joint free."""
    stated, names = stated or {}, [channel.removeprefix("ctrl.") for channel in channels]
    for pattern in stated:
        if not patterns.select(pattern, names):
            raise InputError(
                f"{key}: the signal has no actuator '{pattern}'. {suggest(pattern, names)} Nothing was sent."
            )
    return {
        f"ctrl.{name}": stated[found] for name in names if (found := patterns.winner(stated, name, key)) is not None
    }


def _glide(send: Callable[[Row], None], start: Row, end: Row, period: float) -> None:
    count = math.ceil(RETURN_SECONDS / period) if start != end else 0
    for k in range(1, count + 1):
        left = (1 + math.cos(math.pi * k / count)) / 2
        send({name: end[name] + left * (start[name] - end[name]) for name in end})
        time.sleep(period)


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """A second Ctrl-C must not cut the stop short, nor lose the log."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signals.signal(signals.SIGINT, signals.SIG_IGN)
    try:
        yield
    finally:
        signals.signal(signals.SIGINT, previous)
