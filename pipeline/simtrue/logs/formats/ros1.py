"""A reader of ROS 1 bags that holds the index of only a slice of time.

The one in `rosbags` keeps about 150 bytes for every message, which for 2 GB of joint states is most of a gigabyte.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Generator

from rosbags.interfaces import Connection
from rosbags.rosbag1.reader import ChunkInfo, IndexData, Reader, ReaderError

CHUNKS_PER_SLICE = 32


class SlicedReader(Reader):
    def read_index_data(self, pos: int, indexes: dict[int, list[IndexData]]) -> None:
        """Nothing, on opening: `messages` reads the index as it needs it."""

    def messages(
        self, connections: Collection[Connection] = (), start: int | None = None, stop: int | None = None
    ) -> Generator[tuple[Connection, int, bytes], None, None]:
        """In order of time, even where the chunks overlap."""
        start, stop = start or 0, self.end_time if stop is None else stop
        edges = sorted(chunk.start_time for chunk in self.chunk_infos)[CHUNKS_PER_SLICE::CHUNKS_PER_SLICE]
        edges = [edge for edge in edges if start < edge < stop]
        for first, last in zip([start, *edges], [*edges, stop], strict=True):
            self._index(first, last)
            yield from super().messages(connections, first, last)

    def _index(self, start: int, stop: int) -> None:
        found = [self._entries(c) for c in self.chunk_infos if c.start_time < stop and start < c.end_time]
        self.indexes = {c.id: sorted(entry for own in found for entry in own[c.id]) for c in self.connections}

    def _entries(self, chunk: ChunkInfo) -> dict[int, list[IndexData]]:
        assert self.bio
        self.bio.seek(chunk.pos)
        self.read_chunk()
        found: dict[int, list[IndexData]] = defaultdict(list)
        for _ in chunk.connection_counts:
            super().read_index_data(chunk.pos, found)
        if not all(chunk.start_time <= entry.time < chunk.end_time for own in found.values() for entry in own):
            raise ReaderError("a chunk holds messages outside its stated times")  # slices would miss them
        return found
