"""The entries of `signals` for an IMU: which of the model's sensors its columns feed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from simtrue.model.source import Source
from simtrue_flows.commands.guess.base import floating_base, free_channels, site_sensors
from simtrue_flows.commands.guess.columns import column_of
from simtrue_flows.commands.guess.imu_columns import ACCELEROMETER, GYRO, ORIENTATION, Reading, label_of, readings_in
from simtrue_flows.commands.guess.imu_conventions import settled
from simtrue_flows.commands.guess.recordings import Recording, columns_in
from simtrue_flows.commands.guess.text import comment, entry, quoted

_SENSORS = {
    GYRO: '<gyro name="{name}" site="{site}"/>',
    ACCELEROMETER: '<accelerometer name="{name}" site="{site}"/>',
    ORIENTATION: '<framequat name="{name}" objtype="site" objname="{site}"/>',
}
_OF_FREE_JOINT = {ORIENTATION: slice(3, 7), GYRO: slice(10, 13)}


@dataclass(frozen=True)
class Imu:
    readings: dict[str, Reading]
    """By kind."""
    body: int | None
    """That carries it, if the model or the names tell."""
    site: int | None
    is_named: bool
    """Whether the columns' names say where it is."""
    is_on_base: bool


def find_imu(source: Source, recordings: Sequence[Recording]) -> Imu | None:
    """Of several in the logs, the one with the most kinds of reading, and then the one on the base."""
    model = source.model
    base = _base(source)
    columns = columns_in(recordings)
    of_free_joint = {column_of(source, channel, columns) for channel in free_channels(source, base)}
    unclaimed = [column for column in columns if column not in source.channels and column not in of_free_joint]
    base_words = label_of(model.body(base).name) if base else frozenset()
    parts = set(base_words).union(*(_words_of_site(source, site) for site in _imu_sites(source)))

    by_label: dict[frozenset[str], dict[str, Reading]] = defaultdict(dict)
    for reading in readings_in(recordings, unclaimed, parts):
        by_label[reading.label - base_words].setdefault(reading.kind, reading)
    imus = [_placed(source, by_label[label], base) for label in sorted(by_label, key=len)]
    if not imus:
        return None
    imu = max(imus, key=lambda imu: (len(imu.readings), imu.is_on_base))
    return replace(imu, readings=settled(imu.readings, recordings))


def _base(source: Source) -> int | None:
    """A drone's too, if it is the only free body and nothing else moves."""
    model = source.model
    is_lone_body = model.njnt == 1 and model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE
    return int(model.jnt_bodyid[0]) if is_lone_body else floating_base(source)


def _imu_sites(source: Source) -> list[int]:
    """Those with the most kinds of sensor come first, and of those the nearest to the root."""
    sites = [site for kind in _SENSORS for site in site_sensors(source, kind)]
    return sorted(set(sites), key=lambda site: (-sites.count(site), site))


def _words_of_site(source: Source, site: int) -> frozenset[str]:
    model = source.model
    return label_of(model.site(site).name) | label_of(model.body(model.site_bodyid[site]).name)


def _placed(source: Source, readings: dict[str, Reading], base: int | None) -> Imu:
    """Where the names say; else on the base; else wherever the model has a gyro or an accelerometer."""
    model = source.model
    label = frozenset().union(*(reading.label for reading in readings.values()))
    sites = _imu_sites(source)
    rigid_body = model.body_weldid[model.site_bodyid]

    matches = {site: len(label & _words_of_site(source, site)) for site in sites}
    named_sites = [site for site in sites if matches[site] == max(matches.values()) > 0]
    body_labels = {body: label_of(model.body(body).name) for body in range(1, model.nbody)}
    named_bodies = [body for body, words in body_labels.items() if words and words <= label]
    if named_sites:
        body, candidates = None, named_sites
    elif named_bodies:
        body = max(named_bodies, key=lambda body: len(body_labels[body]))
        candidates = [site for site in sites if rigid_body[site] == model.body_weldid[body]]
    else:
        body = base
        inertial = site_sensors(source, GYRO) | site_sensors(source, ACCELEROMETER)
        candidates = [site for site in sites if site in inertial or rigid_body[site] == base]

    site = max(candidates, key=lambda site: rigid_body[site] == base, default=None)
    if site is not None:
        body = int(model.site_bodyid[site])
    else:
        site = _bare_site(model, body)
    is_on_base = body is not None and model.body_weldid[body] == base
    return Imu(readings, body, site, bool(named_sites or named_bodies), bool(is_on_base))


def _bare_site(model: mujoco.MjModel, body: int | None) -> int | None:
    """Vendors' models often mark the IMU with a site, and give it no sensors."""
    sites = map(int, np.flatnonzero(model.site_bodyid == body))
    return next((site for site in sites if "imu" in model.site(site).name.lower()), None)


def imu_lines(source: Source, imu: Imu, columns: Container[str]) -> tuple[list[str], list[str]]:
    """And the channels that they map."""
    lines = [comment(_whereabouts(source, imu))]
    mapped = []
    lacking = []
    for kind, reading in imu.readings.items():
        of_sensor = site_sensors(source, kind).get(imu.site) if imu.site is not None else None
        channels = of_sensor or _of_free_joint(source, imu, kind)
        if any(channel in columns for channel in channels):
            continue
        lines += _entries(channels, reading)
        if not reading.objection:
            mapped += channels
        if not of_sensor:
            lacking.append(reading)
    return [*lines, *_lines_to_add(source, imu, lacking)], mapped


def _whereabouts(source: Source, imu: Imu) -> str:
    model = source.model
    if imu.body is None:
        return "The logs have an IMU, and the model does not say where it is"
    place = f"on {quoted(model.body(imu.body).name)}"
    if imu.site is not None:
        place = f"at the site {quoted(model.site(imu.site).name)}, {place}"
    if imu.is_named:
        return f"The IMU is {place}, as its columns' names say"
    if imu.is_on_base:
        place += ", the floating base"
    return f"The IMU is taken to be {place}. Its columns' names do not say"


def _of_free_joint(source: Source, imu: Imu, kind: str) -> list[str]:
    """The base's own orientation and angular velocity are the IMU's, unless its site is turned."""
    is_turned = imu.site is not None and source.model.site_quat[imu.site, 1:].any()
    if kind not in _OF_FREE_JOINT or is_turned:
        return []
    return free_channels(source, imu.body)[_OF_FREE_JOINT[kind]]


def _entries(channels: Sequence[str], reading: Reading, is_on: bool = True) -> list[str]:
    lines = []
    for channel, (column, index) in zip(channels, reading.keys, strict=False):
        is_mapped = is_on and not reading.objection
        lines.append(entry(channel, column, index=index, unit=reading.unit, is_on=is_mapped))
    if lines and reading.objection:
        lines[0] += f"  # left out: {reading.objection}"
    elif lines and reading.note:
        lines[0] += f"  # {reading.note}"
    return lines


def _lines_to_add(source: Source, imu: Imu, lacking: Sequence[Reading]) -> list[str]:
    """As comments: the sensors that the model lacks, and their entries."""
    if not lacking:
        return []
    model = source.model
    site = "" if imu.site is None else model.site(imu.site).name
    lines = [comment("The model lacks sensors for it. Add these lines to its XML:")]
    if not site:
        site = "logged_imu"
        body = "the body that carries it" if imu.body is None else f"the body {quoted(model.body(imu.body).name)}"
        lines.append(comment(f'  <site name="{site}" pos="X Y Z"/>, in {body}, at the place of the IMU'))
    entries = []
    for reading in lacking:
        name = f"{site}_{reading.kind}"
        lines.append(comment(f"  <sensor>{_SENSORS[reading.kind].format(name=name, site=site)}</sensor>"))
        entries += _entries([f"sensor.{name}.{k}" for k in range(len(reading.keys))], reading, is_on=False)
    return [*lines, comment("Then use these entries, in place of any above for the same columns:"), *entries]
