"""A bag as tables: which topics are read, and which of them is the measurement."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.logs.formats.bags import containers, decoders, fields, stamps
from simtrue.logs.formats.bags.containers import Bag, Topic
from simtrue.logs.formats.chunks import CHUNK_VALUES, MOST_COLUMNS_OF_ONE, Chunks, Source

_NO_SIGNAL_TYPES = re.compile(
    r"(sensor_msgs/|foxglove[./]).*(Image|Video|PointCloud2?|LaserScan|CameraInfo)$"
    r"|(tf2|rcl_interfaces|rosgraph|rosbag2_interfaces)\w*/|OccupancyGrid"
)
_NOT_MEASURED = re.compile(
    r"command|cmd|desired|target|goal|reference|setpoint|leader|master|teleop|(\b|_)(ref|des)(\b|_)"
)
_MEASURED = re.compile(r"follower|puppet|slave|measured|actual")
_JOINT_STATE_PREFIXES = {"position": "qpos", "velocity": "qvel", "effort": "effort"}
_BATCH_BYTES = 16_000_000
_FIRST_BATCH = 256
"""Messages. How many make a chunk is known only once their columns are."""


def read(source: Source) -> Chunks:
    with containers.opened(source) as bag:
        reading = _Reading(source, bag)
        for batch in reading.batches():
            if table := reading.table(batch):
                yield "", table
        reading.conclude()


class _Reading:
    def __init__(self, source: Source, bag: Bag) -> None:
        self._source = source
        self._bag = bag
        self._topics = _signal_topics(source, bag)
        self._measured = _measured_joint_states(
            source, {t.name for t in self._topics.values() if t.type.endswith("/JointState")}
        )
        self._decoders: dict[int, decoders.Decoder] = {}
        self._columns: dict[str, set[str]] = {}
        self._stamps: dict[str, stamps.Stamps] = {}
        self._left_out: dict[str, None] = {}

    def batches(self) -> Iterator[list[tuple[int, int, bytes]]]:
        batch = []
        size = 0
        rows = _FIRST_BATCH
        for message in self._bag.messages(set(self._topics)) if self._topics else ():
            batch.append(message)
            size += len(message[2])
            if len(batch) >= rows or size > _BATCH_BYTES:
                yield batch
                batch = []
                size = 0
                rows = max(2 * CHUNK_VALUES // (1 + sum(map(len, self._columns.values()))), _FIRST_BATCH)
        if batch:
            yield batch

    def table(self, batch: list[tuple[int, int, bytes]]) -> pa.Table | None:
        numbers, received, raws = zip(*batch, strict=True)
        times = np.array(received, np.int64)
        topic_of_row = np.array(numbers)
        columns: dict[str, Array] = {}
        for number in dict.fromkeys(numbers):
            rows = np.flatnonzero(topic_of_row == number)
            for name, own, values in self._decoded(number, [raws[row] for row in rows.tolist()]):
                if name == "time":
                    of_topic = self._stamps.setdefault(self._bag.topics[number].name, stamps.Stamps())
                    times[rows[own]] = of_topic.add(values, times[rows[own]])
                    continue
                if name not in columns:
                    columns[name] = np.full(len(batch), np.nan)
                columns[name][rows[own]] = values
        self._source.check_width(len(columns))
        arrays = {name: pa.array(column, mask=np.isnan(column)) for name, column in columns.items()}
        has_signals = np.isin(topic_of_row, [n for n, topic in self._topics.items() if self._columns.get(topic.name)])
        clock = {stamps.RECEIVED if self._source.time == stamps.RECEIVED else "time": pa.array(times, "timestamp[ns]")}
        return pa.table(clock | arrays).filter(has_signals) if columns else None

    def conclude(self) -> None:
        source = self._source
        if self._left_out:
            source.note(f"Left out, as they are covariances, text or too long to be signals: {listed(self._left_out)}.")
        if without_numbers := [topic for topic, names in self._columns.items() if not names and not source.only]:
            source.note(f"Left out, as they give no numbers: {listed(without_numbers)}.")
        stamps.note_doubts(source, self._stamps)

    def _decoded(self, number: int, raws: list[bytes]) -> list[tuple[str, Array, Array]]:
        """Columns, each with the messages that have it. A topic that cannot be read is left out from here on."""
        topic = self._topics.get(number)
        if topic is None:
            return []
        try:
            if number not in self._decoders:
                self._decoders[number] = decoders.decoder_of(self._source, topic, raws[0], self._bag.distribution)
            return [column for decoded in self._decoders[number](raws) for column in self._columns_of(topic, *decoded)]
        except decoders.Undefined as error:
            reason = str(error)
        except decoders.FAULTS as error:
            reason = f"a message does not fit its type, {topic.type} ({type(error).__name__}: {error})"
        del self._topics[number]
        when = " from some time on" if self._columns.get(topic.name) else ""
        self._source.note(f"{topic.name} was left out{when}: {reason}.")
        return []

    def _columns_of(self, topic: Topic, rows: Array, message: Any, read: Any) -> Iterator[tuple[str, Array, Array]]:
        prefix = topic.name.strip("/").replace("/", ".")
        leaves = {name: leaf for name, leaf in fields.numbers_of(message, prefix) if self._source.wants(name)}
        self._left_out |= {name: None for name, leaf in leaves.items() if leaf is None}
        leaves = {name: leaf for name, leaf in leaves.items() if leaf is not None}
        names = self._columns.get(topic.name, set()) | leaves.keys()
        if len(names) > MOST_COLUMNS_OF_ONE:
            raise decoders.Undefined(f"it would give over {MOST_COLUMNS_OF_ONE:,} columns. Pick some with --only")
        self._columns[topic.name] = names

        stamp = fields.stamp_of(message)
        times = read(stamp[0]).astype(np.int64) * 10**9 + read(stamp[1]).astype(np.int64) if stamp else 0 * rows
        if leaves and self._source.time != stamps.RECEIVED:
            yield "time", rows, times
        for name, leaf in leaves.items():
            yield _as_channel(name, prefix) if topic.name == self._measured else name, rows, read(leaf)


def _signal_topics(source: Source, bag: Bag) -> dict[int, Topic]:
    wanted = {number: topic for number, topic in bag.topics.items() if source.wants(topic.name, or_a_part=True)}
    if others := sorted({topic.name for topic in wanted.values() if _NO_SIGNAL_TYPES.search(topic.type)}):
        source.note(f"Left out, as they are no signals: {', '.join(others)}.")
    return {number: topic for number, topic in wanted.items() if topic.name not in others}


def _measured_joint_states(source: Source, topics: set[str]) -> str | None:
    """Of the `JointState` topics, the one that gives `qpos` and `qvel`. None is guessed at."""
    measured = [topic for topic in topics if not _NOT_MEASURED.search(topic)]
    for is_likelier in (
        _MEASURED.search,
        lambda topic: topic == "/joint_states",
        lambda topic: topic.endswith("/joint_states"),
    ):
        measured = list(filter(is_likelier, measured)) or measured
    if len(measured) > 1:
        source.note(
            f"{listed(sorted(measured))} could each be the measurement, so all keep their topics' names. "
            "Say which under signals, or import one with --only."
        )
    elif measured and len(topics) > 1:
        source.note(f"{measured[0]} is taken as the measurement, and not {listed(sorted(topics - set(measured)))}.")
    return measured[0] if len(measured) == 1 else None


def _as_channel(column: str, topic_prefix: str) -> str:
    """joint_states.position.knee becomes qpos.knee."""
    field, _, joint = column.removeprefix(topic_prefix + ".").partition(".")
    return f"{_JOINT_STATE_PREFIXES[field]}.{joint}" if field in _JOINT_STATE_PREFIXES else column
