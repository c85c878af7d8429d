"""Whether an unmapped column of zeros and ones switches the motors' torque off.

Such columns are no part of the aligned data, so the logs are read again. That happens only where error is unexplained.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simtrue.errors import InputError
from simtrue.logs.data import Segment, Series
from simtrue.logs.read import ColumnKey
from simtrue.logs.tables import read_tables
from simtrue.model.channels import TORQUE_ON, actuator_name
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.problem.logged_inputs import can_be_switched
from simtrue.problem.space import Space
from simtrue.select.fits import THOROUGH, Fit
from simtrue.solve.solution import Effort

_MOST_TRIED = 8
"""Each costs a short fit. Those with a telling name come first."""
_TELLING_NAME = re.compile("torque|enable|power|motor|stop|armed", re.IGNORECASE)
_FIRST_LOOK = Effort(3, loose=True)

Flags = dict[ColumnKey, dict[str, Series]]
"""By column and by log."""


@dataclass(frozen=True)
class Switch:
    columns: Mapping[str, ColumnKey]
    """By channel."""
    is_inverted: bool

    @property
    def signals(self) -> dict[str, Any]:
        """As in `params.yaml`."""
        entries: dict[str, Any] = {}
        for channel, (column, index) in self.columns.items():
            more = ({} if index is None else {"index": index}) | (
                {"scale": -1, "offset": 1} if self.is_inverted else {}
            )
            entries[channel] = {"column": column, **more} if more else column
        return entries


def best_switch(fit: Fit) -> tuple[Switch, Fit] | None:
    """And the fit with it. The present values have made up for its absence, so the fits start from the model's too."""
    experiment = fit.sample.experiment
    if experiment.source.switches or experiment.plants.controller or experiment.aligned.walk:
        return None
    flags = _flags(experiment)
    afresh = Space(fit.setup.space.parameters)
    looks = []
    for switch in list(_switches(experiment, flags))[:_MOST_TRIED]:
        switched = _with_switch(experiment, switch, flags)
        windows = [replace(each, segment=_segment_with(each.segment, switch, flags)) for each in fit.sample.windows]
        sample = replace(fit.sample, experiment=switched, windows=windows)
        for values in (fit.values, afresh.at(afresh.start)):
            if look := sample.fit({}, values, effort=_FIRST_LOOK):
                looks.append((switch, look))
    if not looks:
        return None
    switch, best = min(looks, key=lambda look: look[1].costs(fit.even_noise).sum())
    return switch, best.refitted({}, effort=THOROUGH) or best


def _flags(experiment: Experiment) -> Flags:
    """The unmapped columns that hold only 0 and 1, and both in the fit data."""
    try:
        tables, feeds, _ = read_tables(experiment.job, experiment.source)
    except InputError:  # the logs have moved, or have channels that this rig lacks
        return {}
    mapped = {feed.key for feed in feeds.values()}
    flags: Flags = {}
    for log in {segment.log for segment in experiment.aligned.fit} & tables.keys():
        table = tables[log]
        order = np.argsort(table.time, kind="stable")
        rows = order if table.rows is None else table.rows[order]
        for key, numbers in table.file.all_numbers(set(table.file.columns)):
            series = Series(table.time[order], numbers[rows])
            series = series.select(np.isfinite(series.time) & np.isfinite(series.values))
            if key not in mapped and len(series.time) and np.isin(series.values, (0, 1)).all():
                flags.setdefault(key, {})[log] = series
    return {key: flags[key] for key in sorted(flags, key=str) if _changes(flags[key], experiment.aligned.fit)}


def _changes(by_log: Mapping[str, Series], segments: tuple[Segment, ...]) -> bool:
    seen: set[float] = set()
    for segment in (each for each in segments if each.log in by_log):
        series = by_log[segment.log]
        seen.update(np.unique(series.values[(series.time >= segment.time[0]) & (series.time <= segment.time[-1])]))
    return len(seen) > 1


def _switches(experiment: Experiment, flags: Flags) -> Iterator[Switch]:
    """Columns that differ only in an actuator's name or in their index switch one each. Any other switches all."""
    source = experiment.source
    count = source.model.nactuator
    names = {i: actuator_name(source.model, i) for i in range(count) if can_be_switched(source, i)}
    for_all = [TORQUE_ON] if len(names) == count else [f"{TORQUE_ON}.{name}" for name in names.values()]
    groups: dict[str, dict[str, ColumnKey]] = {}
    for column, index in flags if names else ():
        owner = max((name for name in names.values() if name in column), key=len, default="")
        owner = owner if index is None else names.get(index, "")
        channels = [f"{TORQUE_ON}.{owner}"] if owner else for_all
        label = column.replace(owner, "*") if owner and index is None else column
        groups.setdefault(label, {}).update(dict.fromkeys(channels, (column, index)))
    for label in sorted(groups, key=lambda label: not _TELLING_NAME.search(label)):
        yield from (Switch(groups[label], is_inverted) for is_inverted in (False, True))


def _segment_with(segment: Segment, switch: Switch, flags: Flags) -> Segment:
    commands = dict(segment.commands)
    for channel, key in switch.columns.items():
        if series := flags[key].get(segment.log):
            commands[channel] = Series(series.time, 1 - series.values) if switch.is_inverted else series
    return replace(segment, commands=commands)


def _with_switch(experiment: Experiment, switch: Switch, flags: Flags) -> Experiment:
    """On plants that have it."""
    aligned = replace(
        experiment.aligned,
        columns=experiment.aligned.columns | {channel: column for channel, (column, _) in switch.columns.items()},
        fit=tuple(_segment_with(segment, switch, flags) for segment in experiment.aligned.fit),
    )
    plants = experiment.plants
    other = experiment_of(experiment.job, aligned, experiment.space, None, plants.meter, experiment.structure)
    return other if experiment.plant.contact_pairs else other.without_contacts()
