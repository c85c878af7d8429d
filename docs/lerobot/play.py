"""Play a signal from `simtrue excite` on an SO-100 or SO-101 through LeRobot, and log what the arm does.

python play.py excite/so101_drives.parquet logs/drives.parquet --port /dev/ttyACM0 --id my_follower

Run it in the project's folder, with LeRobot and simtrue installed. The log has a data set's columns and units, so the
project's `signals` read it too.
"""

import argparse
import sys
import time
from pathlib import Path
from signal import SIGTERM, Signals
from signal import signal as on_signal

import numpy as np
import pandas as pd
from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

from simtrue.excite import record
from simtrue.settings import Signal, load_project

GLIDE_SECONDS, GLIDE_STEPS = 3.0, 150
"""From where the arm rests to the signal's first pose, and back."""


def to_lerobot(radians, signal: Signal):
    """The inverse of an entry as `simtrue init` writes it."""
    value = (radians - signal.offset) / signal.scale
    if signal.span is None:
        return np.degrees(value)
    (low, high), (to_low, to_high) = signal.span, signal.to
    return low + (value - to_low) * (high - low) / (to_high - to_low)


def to_radians(value: float, signal: Signal) -> float:
    zero, one = to_lerobot(0.0, signal), to_lerobot(1.0, signal)
    return (value - zero) / (one - zero)


def as_data_set(file: Path, commands: dict[str, Signal], positions: dict[str, Signal]) -> None:
    """Give a log the data set's columns. The file is replaced only once all of the new one is written."""
    log = pd.read_parquet(file).drop(columns=list(positions))
    for channel, signal in commands.items():
        if channel in log:
            log[signal.column] = to_lerobot(log.pop(channel), signal)
    draft = file.with_suffix(".tmp")
    log.to_parquet(draft)
    draft.replace(file)


def glide(arm, target: dict[str, float]) -> None:
    start = arm.get_observation()
    for share in (1 - np.cos(np.linspace(0, np.pi, GLIDE_STEPS))) / 2:
        arm.send_action({key: start[key] + share * (goal - start[key]) for key, goal in target.items()})
        time.sleep(GLIDE_SECONDS / GLIDE_STEPS)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("signal", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("--port", required=True)
    parser.add_argument("--id", required=True, help="The follower's name in LeRobot's calibration")
    asked = parser.parse_args()

    project = load_project(Path.cwd())
    signals = project.robot(project.names[0]).signals
    commands = {channel: signal for channel, signal in signals.items() if channel.startswith("ctrl.")}
    positions = {channel: signal for channel, signal in signals.items() if channel.startswith("qpos.")}
    if any(signal.to == "range" for signal in (commands | positions).values()):
        parser.error("params.yaml has `to: range`. Write each joint's range out, as to: [low, high].")
    if asked.log.exists():
        parser.error(f"{asked.log} exists. Name a new log.")

    def action(radians) -> dict[str, float]:
        return {s.column.removeprefix("action."): float(to_lerobot(radians[c], s)) for c, s in commands.items()}

    def read() -> dict[str, float]:
        """In radians too, so that `record` can check the first pose and watch the limits."""
        state = {f"observation.state.{key}": value for key, value in arm.get_observation().items()}
        return state | {channel: to_radians(state[s.column], s) for channel, s in positions.items()}

    for ending in (SIGTERM, getattr(Signals, "SIGHUP", SIGTERM)):  # so that the arm is put down also if SSH drops
        on_signal(ending, lambda number, _: sys.exit(128 + number))

    in_degrees = any(signal.unit == "deg" for signal in commands.values())
    first = action(pd.read_parquet(asked.signal).iloc[0])
    if not np.isfinite(list(first.values())).all():
        parser.error(f"{asked.signal} begins with empty commands.")
    arm = SO101Follower(SO101FollowerConfig(port=asked.port, id=asked.id, use_degrees=in_degrees))
    arm.connect(calibrate=False)
    at_rest = arm.get_observation()
    try:
        glide(arm, first)
        record(asked.signal, asked.log, read=read, send=lambda radians: arm.send_action(action(radians)))
    finally:
        try:
            glide(arm, at_rest)
            arm.disconnect()  # this switches the torque off, so the arm must be down first
        finally:
            if asked.log.exists():
                as_data_set(asked.log, commands, positions)


if __name__ == "__main__":
    main()
