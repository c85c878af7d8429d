"""A reader of ROS 1 bags that holds the index of only a slice of time.

The one in `rosbags` keeps about 150 bytes for every message, which for 2 GB of joint states is most of a gigabyte.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Generator

from rosbags.interfaces import Connection
from rosbags.rosbag1.reader import ChunkInfo, IndexData, Reader, ReaderError

CHUNKS_PER_SLICE = 32
"""A chunk on the edge of a slice has its index read twice. With this many to a slice, few are."""

Index = dict[int, list[IndexData]]
"""Where each message lies, by the id of its connection."""


class SlicedReader(Reader):
    def read_index_data(self, pos: int, indexes: Index) -> None:
        """Nothing, on opening: `messages` reads the index as it needs it."""

    def messages(
        self, connections: Collection[Connection] = (), start: int | None = None, stop: int | None = None
    ) -> Generator[tuple[Connection, int, bytes], None, None]:
        """In order of time, even where the chunks overlap."""
        start = start or 0
        stop = self.end_time if stop is None else stop
        chunk_starts = sorted(chunk.start_time for chunk in self.chunk_infos)
        edges = [edge for edge in chunk_starts[CHUNKS_PER_SLICE::CHUNKS_PER_SLICE] if start < edge < stop]
        for slice_start, slice_stop in itertools.pairwise([start, *edges, stop]):
            self.indexes = self._index_between(slice_start, slice_stop)
            yield from super().messages(connections, slice_start, slice_stop)

    def _index_between(self, start: int, stop: int) -> Index:
        """Of every chunk that reaches into that time."""
        index: Index = {connection.id: [] for connection in self.connections}
        for chunk in self.chunk_infos:
            if chunk.start_time < stop and start < chunk.end_time:
                chunk_index = self._index_of(chunk)
                for connection_id, entries in index.items():
                    entries += chunk_index[connection_id]
        for entries in index.values():
            entries.sort()
        return index

    def _index_of(self, chunk: ChunkInfo) -> Index:
        assert self.bio
        self.bio.seek(chunk.pos)
        self.read_chunk()  # its index follows it
        index: Index = defaultdict(list)
        for _ in chunk.connection_counts:
            super().read_index_data(chunk.pos, index)
        entries = itertools.chain.from_iterable(index.values())
        if not all(chunk.start_time <= entry.time < chunk.end_time for entry in entries):
            raise ReaderError("a chunk holds messages outside its stated times")  # slices would miss them
        return index
