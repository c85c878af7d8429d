"""Play a signal from `simtrue excite` on an SO-100 or SO-101 through LeRobot, and log what the arm does.

python play.py excite/so101_drives.parquet logs/drives.parquet --port /dev/ttyACM0 --id my_follower

Run it in the project's folder, with LeRobot and simtrue installed. The log has a data set's columns and units, so the
project's `signals` read it too.
"""

import argparse
import time
from pathlib import Path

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
    if any(signal.to == "range" for signal in commands.values()):
        parser.error("params.yaml has `to: range`. Write each joint's range out, as to: [low, high].")
    if asked.log.exists():
        parser.error(f"{asked.log} exists. Name a new log.")

    def action(radians) -> dict[str, float]:
        return {s.column.removeprefix("action."): float(to_lerobot(radians[c], s)) for c, s in commands.items()}

    in_degrees = any(signal.unit == "deg" for signal in commands.values())
    first = action(pd.read_parquet(asked.signal).iloc[0])
    arm = SO101Follower(SO101FollowerConfig(port=asked.port, id=asked.id, use_degrees=in_degrees))
    arm.connect(calibrate=False)
    at_rest = arm.get_observation()
    try:
        glide(arm, first)
        record(
            asked.signal,
            asked.log,
            read=lambda: {f"observation.state.{key}": value for key, value in arm.get_observation().items()},
            send=lambda radians: arm.send_action(action(radians)),
        )
    finally:
        glide(arm, at_rest)
        arm.disconnect()  # this switches the torque off
        if asked.log.exists():
            log = pd.read_parquet(asked.log)
            actions = {signal.column: to_lerobot(log.pop(channel), signal) for channel, signal in commands.items()}
            log.assign(**actions).to_parquet(asked.log)


if __name__ == "__main__":
    main()
