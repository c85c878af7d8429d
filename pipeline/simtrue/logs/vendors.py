"""Holding `signals` against the logs, where a vendor's format says what its columns mean."""

from __future__ import annotations

from collections.abc import Mapping

from simtrue.logs.lerobot_check import refuse_misread_arm
from simtrue.logs.signals import Feed
from simtrue.logs.stops import refuse_past_stops
from simtrue.logs.tables import Table, values_in
from simtrue.logs.unitree_check import refuse_wrong_slots
from simtrue.model.source import Source


def refuse_contradicted(source: Source, tables: Mapping[str, Table], feeds: Mapping[str, Feed]) -> None:
    """A fit cannot be left to find these: a servo follows its command on any joint, and about any zero."""
    files = list(dict.fromkeys(table.file for table in tables.values()))
    channels = refuse_wrong_slots(source, files, feeds) + refuse_misread_arm(source, files, feeds)
    positions = [name for name in channels if source.channels[name].field == "qpos"]
    refuse_past_stops(source, {name: values_in(tables, name) for name in positions})
