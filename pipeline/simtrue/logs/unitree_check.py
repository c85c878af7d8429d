"""Whether `signals` gives each joint of a Unitree robot its own motor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from simtrue.errors import Contradicted, listed
from simtrue.logs.read import LogFile
from simtrue.logs.signals import Feed
from simtrue.logs.unitree_messages import Entry, drives_linkages, live_slots, motor_columns
from simtrue.logs.unitree_slots import Numbering, numbering_of
from simtrue.model.source import Source

_ALL_SLOTS = 35
"""The most that a message of Unitree's has."""


def refuse_wrong_slots(source: Source, files: Sequence[LogFile], feeds: Mapping[str, Feed]) -> list[str]:
    """Returns the channels that read a slot."""
    motors = motor_columns(dict.fromkeys(column for file in files for column in file.columns))
    entries = {column: entry for entry, column in motors.items()}
    used = {name: entries[feed.column] for name, feed in feeds.items() if feed.column in entries}
    joints = {name: joint for name in used if (joint := _joint_of(source, name))}
    if not joints:
        return []

    live = live_slots(files, motors)
    numbering = numbering_of(set(joints.values()), live)
    if numbering and set(numbering.slots.values()) <= set(live):
        _require_numbering(numbering, joints, used)
    _require_live(live, joints, used)
    if numbering and any("ankle_" in joint for joint in numbering.slots) and drives_linkages(files):
        raise Contradicted(
            "The logs have mode_pr = 1, in which the ankles' slots hold the motors A and B, and not the model's "
            "pitch and roll. Record with mode_pr = 0, or remove those logs."
        )
    return list(joints)


def _joint_of(source: Source, name: str) -> str | None:
    """That the channel reads or commands."""
    channel = source.channels.get(name)
    if channel is None or channel.field == "sensordata":
        return None
    joint = channel.owner if channel.field in ("qpos", "qvel") else source.driven_joint(channel.owner)
    return None if joint is None else str(source.model.joint(joint).name)


def _require_numbering(numbering: Numbering, joints: Mapping[str, str], used: Mapping[str, Entry]) -> None:
    wrong = {}
    for name, joint in joints.items():
        slot = used[name].slot
        if numbering.slots.get(joint, slot) != slot:
            wrong[joint] = f"{joint} has slot {slot} for {numbering.slots[joint]}"
    if wrong:
        raise Contradicted(
            f"params.yaml, signals: the model and the logs are of Unitree's {numbering.robot}, whose SDK numbers the "
            f"motors otherwise: {listed(wrong.values())}. Move params.yaml aside, run `simtrue init`, and take its "
            "signals. If these logs have a numbering of their own, name their columns as channels."
        )


def _require_live(live: Sequence[int], joints: Mapping[str, str], used: Mapping[str, Entry]) -> None:
    positions = [name for name in joints if (used[name].kind, used[name].field) == ("state", "q")]
    empty = [f"{joints[name]} (slot {used[name].slot})" for name in positions if used[name].slot not in live]
    if empty:
        raise Contradicted(
            f"params.yaml, signals: the logs have no motor for {listed(empty)}: the angle is 0 throughout. "
            f"The slots with a motor are: {listed(map(str, live), _ALL_SLOTS) or 'none'}. Correct the slots, "
            "or use the model of the variant that was recorded, without the joints that it lacks."
        )
