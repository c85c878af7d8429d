"""Git's command line, run in the project's folder."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from simtrue.errors import InputError, SimtrueError
from simtrue_flows import addresses
from simtrue_flows.outages import PROBE_TIMEOUT, Unreachable, brief

_TIMEOUT = 600.0
"""Seconds for one command: room for a large transfer, yet a scheduled run never hangs for good."""
_CONTACT_TIMEOUT = 2 * PROBE_TIMEOUT
"""Seconds for the remote to list its branches, which is tried first so that an outage is named quickly."""
_VARIABLES = {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
"""Nobody is there to type a password, and a `*` or `[` in a log's name is no pattern."""
_SIGNS_OF_A_MERGE = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


def run(root: Path, *arguments: str, timeout: float = _TIMEOUT) -> subprocess.CompletedProcess[str]:
    """A timeout, or a machine without git, counts as a failure of the command."""
    try:
        return subprocess.run(
            ["git", *arguments], cwd=root, env=os.environ | _VARIABLES, capture_output=True, text=True, timeout=timeout
        )
    except (subprocess.TimeoutExpired, FileNotFoundError) as error:
        return subprocess.CompletedProcess(arguments, returncode=1, stdout="", stderr=str(error))


def succeeds(root: Path, *arguments: str) -> bool:
    return run(root, *arguments).returncode == 0


def run_on_remote(root: Path, command: str) -> None:
    """`fetch` or `push`."""
    result = run(root, "ls-remote", "--heads", "--quiet", timeout=_CONTACT_TIMEOUT)
    if result.returncode == 0:
        result = run(root, command, "--quiet")
    if result.returncode != 0:
        addresses.note_in_use(*_remote_addresses(root))
        raise Unreachable(
            f"`git {command}` failed: {brief(result.stderr)}. Results are kept; the next run tries again."
        )


def _remote_addresses(root: Path) -> Iterator[str]:
    """Those with a scheme. The others, such as git@host:path, have no place for a password."""
    for setting in run(root, "config", "--get-regexp", r"^remote\..*url$", "://").stdout.splitlines():
        yield setting.partition(" ")[2]


def head(root: Path) -> str:
    """The current commit; empty if there is none, or no git."""
    return run(root, "rev-parse", "--verify", "--quiet", "HEAD").stdout.strip()


def is_modified(root: Path, name: str) -> bool:
    return bool(run(root, "status", "--porcelain", "--", name).stdout)


def is_ancestor(root: Path, earlier: str, later: str) -> bool:
    return succeeds(root, "merge-base", "--is-ancestor", earlier, later)


def text_at(root: Path, commit: str, name: str) -> str:
    """Empty if the commit lacks the file."""
    return run(root, "show", f"{commit}:./{name}").stdout


def committed_texts(root: Path, name: str) -> Iterator[str]:
    """The file's versions, the newest first. A stash does not count, nor a commit that no branch or tag leads to."""
    tips = ("HEAD", "--branches", "--tags", "--remotes")
    for commit in run(root, "rev-list", "--full-history", *tips, "--", name).stdout.split():
        yield text_at(root, commit, name)


def changed_files(root: Path, *selection: str) -> list[str]:
    """The names that `git diff` gives, relative to the project."""
    listing = run(root, "diff", "--name-only", "--relative", "-z", *selection).stdout
    return [name for name in listing.split("\0") if name]


def check_repository(root: Path) -> None:
    if not succeeds(root, "rev-parse", "--git-dir"):
        raise InputError(f"--commit needs a git repository, and {root} is in none. Run `git init`, or leave it out.")


def check_no_merge_under_way(root: Path) -> None:
    for name in _SIGNS_OF_A_MERGE:
        path = run(root, "rev-parse", "--git-path", name).stdout.strip()
        if (root / path).exists():
            raise SimtrueError(f"A merge or a rebase is under way in {root}, so git was left alone. Finish it.")
