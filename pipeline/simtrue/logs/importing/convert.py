"""The steps of an import: read every recording, draft every log, and only then move the drafts into place."""

from __future__ import annotations

import csv
import filecmp
import re
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from simtrue import progress
from simtrue.errors import InputError
from simtrue.logs.data import MIN_SAMPLES
from simtrue.logs.formats.chunks import NoSamples, Source
from simtrue.logs.importing import clockless, tidy
from simtrue.logs.importing.imported import Imported
from simtrue.logs.importing.options import Options
from simtrue.logs.importing.recordings import Recording, find_recordings
from simtrue.logs.naming import is_clock

_UNREADABLE = (
    ValueError,
    OSError,
    EOFError,
    RecursionError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
)
"""What the libraries raise on a damaged file."""
_SHOWN_CAUSE = 200
"""Characters of such an error that a message quotes."""


def import_logs(paths: Sequence[Path], folder: Path, options: Options) -> list[Imported]:
    """Write a Parquet log per recording into `folder`. Nothing is written unless every source can be read."""
    recordings = [recording for path in paths for recording in find_recordings(path, folder)]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".importing-") as temporary:
        scratch = Path(temporary)
        as_read = _read_all(recordings, paths, scratch, options)
        logs = [log for log in as_read if log.has_clock]
        logs += clockless.with_clock([log for log in as_read if not log.has_clock], scratch, options)

        drafts = _write_drafts(logs, recordings, folder, scratch, options)
        for target, draft in drafts.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)
    return logs


def _read_all(recordings: list[Recording], named: Sequence[Path], scratch: Path, options: Options) -> list[Imported]:
    """A folder's notes and descriptions are passed over, if it has recordings too. A file that was `named` never is."""
    logs = []
    passed_over: list[InputError] = []
    for recording in recordings:
        try:
            own = _read(recording, scratch, options)
            if recording.path not in named and all(_is_description(log, options) for log in own):
                raise own[0].sources[0].lacks_samples(clockless.NO_CLOCK)
            logs += own
        except NoSamples as lack:
            if recording.path in named:
                raise
            passed_over.append(lack)
    if not logs:
        raise passed_over[0]
    return logs


def _is_description(log: Imported, options: Options) -> bool:
    """Lists in a JSON file, such as the joints' gains, are no samples unless they have times or a rate."""
    is_json = log.sources[0].path.suffix.lower() == ".json"
    return is_json and not log.has_clock and (not options.rate or log.rows < MIN_SAMPLES)


def _read(recording: Recording, scratch: Path, options: Options) -> list[Imported]:
    """A log per episode of the recording."""
    given = (options.rate, options.decimal, options.time, options.messages, options.only, options.skip)
    source = Source(recording.path, Path(tempfile.mkdtemp(dir=scratch)), *given)
    logs: dict[str, Imported] = {}
    tidiers: dict[str, tidy.Tidier] = {}
    try:
        for episode, table in recording.reader(source):
            if episode not in logs:
                logs[episode] = Imported(_log_name(recording, episode), [source])
                tidiers[episode] = tidy.Tidier(source, table)
            log = logs[episode]
            for part in tidiers[episode].tidy(table):
                log.add(part, scratch)
            progress.say(f"{log.name}: {log.rows:,} rows")
    except _UNREADABLE as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):  # the machine's fault, not the file's
            raise
        cause = " ".join(str(error).split())[:_SHOWN_CAUSE]
        raise source.refuse(f"it cannot be read ({cause}). Copy it again.") from None
    if not any(log.rows for log in logs.values()):
        why = " ".join(source.notes) or "Record it again, or leave it out."
        raise source.lacks_samples(f"it holds no samples that can be read. {why}")
    if (options.only or options.skip) and all(map(is_clock, (n for log in logs.values() for n in log.schema.names))):
        raise source.refuse("--only and --skip leave none of its signals. Import it without them, to see their names.")
    return list(logs.values())


def _log_name(recording: Recording, episode: str) -> str:
    if not episode:
        return recording.log_name
    safe_episode = re.sub(r"[^\w-]+", "_", episode)  # it comes from inside the file, and becomes a path
    return f"{recording.log_name}/{safe_episode}"


def _write_drafts(
    logs: list[Imported], recordings: list[Recording], folder: Path, scratch: Path, options: Options
) -> dict[Path, Path]:
    """Each log's draft in `scratch`, by the path that it is to get."""
    source_paths = {recording.path.resolve() for recording in recordings}
    drafts: dict[Path, Path] = {}
    for number, log in enumerate(logs):
        target = folder / f"{log.name}.parquet"
        if target in drafts or target.resolve() in source_paths:
            raise log.refuse(f"it would become {target}, which another log or a source has. Rename it.")
        draft = scratch / f"{number}.parquet"
        log.write(draft)
        if target.exists() and not options.force and not filecmp.cmp(target, draft, shallow=False):
            raise InputError(f"{target} exists, with other content. Choose another folder, or replace it with --force.")
        drafts[target] = draft
    return drafts
