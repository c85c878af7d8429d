"""The note `position_targets`: whether an arm's torques or its position targets are the better input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.data import Segment
from simtrue.logs.signals import Feed
from simtrue.logs.targets.columns import Columns, Drive, Follower, Stretch, distance, drives_of, held
from simtrue.logs.targets.loop import NEARLY_ALL, Loop, best_loop, is_target, share_with, without_garbage
from simtrue.settings.document import as_yaml

_TRIED = 3
"""Of the columns that follow a position or a velocity, the nearest. Others follow a joint that moves alike."""


def position_targets(columns: Columns, fit: Sequence[Segment]) -> list[Finding]:
    fit = [segment for segment in fit if columns.unmapped(segment.log)]
    drives = drives_of(columns.source, columns.feeds, columns.measured) if fit else []
    liveliest = {drive: columns.liveliest(drive, fit) for drive in drives}
    to_search: dict[str, dict[Drive, Stretch]] = {}
    for drive, groups in liveliest.items():
        for first, *_ in groups:
            to_search.setdefault(first.log, {})[drive] = first
    near: dict[tuple[Drive, str], list[Feed]] = {}
    for log, wanted in to_search.items():
        for drive, state, feed in columns.search(log, wanted):
            if feed not in near.setdefault((drive, state), []):
                near[drive, state].append(feed)

    loops: dict[Drive, Loop] = {}
    compared: dict[Drive, list[Stretch]] = {}
    for drive, groups in liveliest.items():
        stretches = [stretch for group in groups for stretch in group]
        for column in _nearest(columns, drive, "position", near.get((drive, "position"), []), stretches):
            own = [stretch for stretch in stretches if stretch.log in column.by_log]
            target = without_garbage(own, column)
            if is_target(own, target):
                velocities = _nearest(columns, drive, "velocity", near.get((drive, "velocity"), []), own)
                velocities = [each for each in velocities if each.by_log.keys() == target.by_log.keys()]
                loops[drive], compared[drive] = best_loop(own, target, velocities), own
                break
    if not loops:
        return []
    if all(loop.share >= NEARLY_ALL for loop in loops.values()):
        return [_targets_serve_better(columns, loops)]
    return [_torques_serve_better(loops, compared)]


def _nearest(
    columns: Columns, drive: Drive, state: str, feeds: Sequence[Feed], stretches: Sequence[Stretch]
) -> list[Follower]:
    def mean_distance(follower: Follower) -> float:
        own = [stretch for stretch in stretches if stretch.log in follower.by_log]
        return float(np.mean([distance(held(follower.by_log[s.log], s.time), getattr(s, state)) for s in own]))

    logs = [stretch.log for stretch in stretches]
    followers = [columns.follower(feed, getattr(drive, state), logs) for feed in feeds]
    return sorted((each for each in followers if each.by_log), key=mean_distance)[:_TRIED]


def _targets_serve_better(columns: Columns, loops: Mapping[Drive, Loop]) -> Finding:
    gains = [f"kp {loop.kp:.4g} and kd {loop.kd:.4g} at {drive.name}" for drive, loop in loops.items()]
    message = (
        f"{_found(loops)} A PD loop on the targets explains {_shares([loop.share for loop in loops.values()])} of the "
        f"torque's variance, with {listed(gains)}. So the targets are the better input: the loop is then "
        "inside the simulation, which is also what a policy that sends targets needs. This assumes a fast loop, as in "
        "a drive: one with a period T makes each armature seem lower by kd × T / 2. "
    )
    followers = [each for loop in loops.values() for each in (loop.target, loop.velocity_target) if each]
    needed = {follower.feed.column for follower in followers}
    if lacking := [log for log, table in columns.tables.items() if not needed <= set(table.file.columns)]:
        message += f"They are missing from {listed(lacking)}, so remove those logs or record them again. Then make"
    else:
        message += "Make"
    settings = _settings(loops)
    message += f" this change, by giving it in quotes to simtrue set: `{as_yaml(settings, in_one_line=True)}`."
    paste = "" if lacking else as_yaml(settings, in_one_line=False)
    return Finding("position_targets", tuple(drive.command for drive in loops), message, paste)


def _torques_serve_better(loops: Mapping[Drive, Loop], stretches: Mapping[Drive, list[Stretch]]) -> Finding:
    poor = {drive: loop for drive, loop in loops.items() if loop.share < NEARLY_ALL}

    def is_explained(has_integral: bool) -> bool:
        return all(share_with(stretches[drive], loop, has_integral) >= NEARLY_ALL for drive, loop in poor.items())

    if is_explained(has_integral=False):
        cause = "The rest comes from a velocity target, which the logs lack. Log it too, and the targets can serve."
    elif is_explained(has_integral=True):
        cause = "With an integral term and a velocity target, the loop explains nearly all of it."
    else:
        cause = "An integral term does not explain the rest, so it may come from a feed-forward model or an inner loop."
    message = (
        f"{_found(loops)} The torques are the better input, and are used: a PD loop, as `rig.pd` replays it, "
        f"explains only {_shares([loop.share for loop in poor.values()])} of the torque's variance at "
        f"{listed(drive.name for drive in poor)}. {cause}"
    )
    return Finding("position_targets", tuple(drive.command for drive in loops), message)


def _found(loops: Mapping[Drive, Loop]) -> str:
    keys = [loop.target.feed.key for loop in loops.values()]
    names = [column if index is None else f"{column}[{index}]" for column, index in keys]
    return f"Beside the torques, the logs hold position targets, in {listed(names)}."


def _shares(shares: Sequence[float]) -> str:
    """In whole percent, rounded down."""
    least, most = int(100 * min(shares)), int(100 * max(shares))
    return f"{least}%" if least == most else f"{least} to {most}%"


def _settings(loops: Mapping[Drive, Loop]) -> dict[str, Any]:
    signals, gains, delays = {}, {}, {}
    for drive, loop in loops.items():
        signals[drive.command] = _entry(loop.target.feed)
        if loop.velocity_target:
            signals[f"{drive.command}.vel"] = _entry(loop.velocity_target.feed)
        gains[drive.name] = {"kp": _rounded(loop.kp), "kd": _rounded(loop.kd)}
        if loop.delay:
            delays[f"actuator.{drive.name}.delay"] = {"start": _rounded(loop.delay)}
    settings = {"signals": signals, "rig": {"pd": gains}}
    return settings | {"parameters": delays} if delays else settings


def _entry(feed: Feed) -> dict[str, Any]:
    return {"column": feed.column, **feed.signal.model_dump(mode="json", by_alias=True, exclude_defaults=True)}


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
