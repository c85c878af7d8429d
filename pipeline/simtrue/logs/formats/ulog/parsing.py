"""Parsing a ULog file with pyulog, which reads past damage without telling its caller how far it came."""

from __future__ import annotations

import contextlib
import io
import os
from pathlib import Path
from typing import Any

from simtrue.logs.formats.chunks import Source

SECOND = 10**6
"""In the microseconds of a ULog's stamps."""
_MESSAGE_HEADER = 3
"""Bytes before each message: its size and its type."""


class _WatchedFile(io.BufferedReader):
    """A file that remembers how its reading ended."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self.size = path.stat().st_size
        self.stopped_at = 0
        self.ends_in_a_message = False

    def read(self, size: Any = -1) -> bytes:
        data = super().read(size)
        if len(data) < size:
            self.ends_in_a_message = bool(data) or size != _MESSAGE_HEADER
            # After a damaged message, pyulog steps back by all that it asked for. From the file's end, that would
            # take it to before the message, and round again for ever.
            self.seek(size - len(data), os.SEEK_CUR)
        return data

    def close(self) -> None:
        if not self.closed:
            self.stopped_at = self.tell()
        super().close()


def parsed_topics(source: Source) -> list[Any]:
    """pyulog's `Data` for each instance of the topics that are wanted. The others are not kept in memory."""
    definitions, _ = _parse(source, parse_header_only=True)
    wanted = {name for name in definitions.message_formats if source.wants(name, or_a_part=True, or_a_clock=False)}
    log, file = _parse(source, message_name_filter_list=wanted)
    _note_damage(source, log, file)
    if durations := [dropout.duration for dropout in log.dropouts]:
        source.note(
            f"The logger lost {sum(durations):,} ms of messages, and at most {max(durations):,} ms at once. "
            "A faster SD card or fewer topics would prevent that."
        )
    return list(log.data_list)


def _parse(source: Source, **options: Any) -> tuple[Any, _WatchedFile]:
    pyulog = source.library("pyulog")
    errors = source.library("pyulog.exceptions")
    try:
        with _WatchedFile(source.path) as file, contextlib.redirect_stdout(io.StringIO()):  # it prints its warnings
            return pyulog.ULog(file, **options), file
    except errors.ULogIncompatibleFlagException:
        raise source.refuse(
            "it is damaged, or uses a part of ULog that this pyulog does not know. Copy it again, or upgrade pyulog."
        ) from None
    except errors.ULogException:
        if not source.path.stat().st_size:
            raise source.refuse("it is empty. Copy it again, or leave it out.") from None
        raise source.refuse("it begins as no ULog file does. Check that its suffix fits its content.") from None


def _note_damage(source: Source, log: Any, file: _WatchedFile) -> None:
    if log.has_data_appended:
        source.note(
            "Data was appended to it, as PX4 does with its report of a crash. "
            "Samples in that part may be left out, and count as damage."
        )
    if log.file_corruption:
        source.note("It is damaged. What could not be read is left out, and samples next to that may be wrong.")
    if file.stopped_at < file.size:
        source.note(f"It cannot be read beyond byte {file.stopped_at:,} of {file.size:,}. The rest is left out.")
    elif file.ends_in_a_message:
        source.note("It ends in the middle of a message, as after a crash or a loss of power. That one is left out.")
