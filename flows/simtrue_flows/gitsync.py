"""Git's part in a scheduled run. DVC's remote holds logs by hash; only a commit says which of them are current."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from simtrue.errors import InputError, SimtrueError, listed
from simtrue.files import write_file
from simtrue_flows.outages import PATIENCE, Unreachable, brief

_GENERATED = ("dvc.lock", "results")


def _git(root: Path, *words: str, timeout: float = 600) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
    try:
        return subprocess.run(
            ["git", *words], cwd=root, env=environment, capture_output=True, text=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(words, 1, "", f"no answer in {timeout:g} s")


def _works(root: Path, *words: str) -> bool:
    return bool(shutil.which("git")) and _git(root, *words).returncode == 0


def _paths(root: Path, *words: str) -> list[str]:
    return list(filter(None, _git(root, "diff", "--name-only", "--relative", "-z", *words).stdout.split("\0")))


def _over_network(root: Path, *words: str) -> None:
    for command, timeout in ((("ls-remote", "--heads", "--quiet"), 2 * PATIENCE), (words, 600)):
        if (done := _git(root, *command, timeout=timeout)).returncode:
            raise Unreachable(
                f"`git {words[0]}` failed: {brief(done.stderr)}. Results are kept; the next run tries again."
            )


def check_repository(root: Path) -> None:
    if not _works(root, "rev-parse", "--git-dir"):
        raise InputError(f"--commit needs a git repository, and {root} is in none. Run `git init`, or leave it out.")


def update(root: Path, may_commit: bool) -> None:
    """Bring in the upstream branch, if there is one. This machine's own `dvc.lock` and results stay."""
    if not _works(root, "rev-parse", "@{upstream}"):
        return
    _over_network(root, "fetch", "--quiet")
    if _works(root, "merge-base", "--is-ancestor", "@{upstream}", "HEAD"):
        return
    theirs = _paths(root, "HEAD...@{upstream}", "--", *_GENERATED)
    ours = {name: (root / name).read_bytes() for name in theirs if (root / name).is_file()}
    try:
        for name in ours:
            if not _works(root, "checkout", "HEAD", "--", name):
                _git(root, "rm", "--cached", "--force", "--quiet", "--", name)
                (root / name).unlink()
        _merge(root, may_commit)
    finally:
        for name, content in ours.items():
            write_file(root / name, content)


def _merge(root: Path, may_commit: bool) -> None:
    if not (done := _git(root, "merge", "--no-edit", "--ff" if may_commit else "--ff-only", "@{upstream}")).returncode:
        return
    clashes = _paths(root, "--diff-filter=U")
    if clashes and all(Path(name).parts[0] in _GENERATED for name in clashes):
        _git(root, "checkout", "HEAD", "--", *clashes)
        if _works(root, "commit", "--no-edit"):
            return
    _git(root, "merge", "--abort")
    raise SimtrueError(
        "The upstream branch cannot be merged "
        f"({f'conflicts in {listed(clashes)}' if clashes else brief(done.stderr)})."
        f" Commit what was changed in {root}, and run `git pull` there."
    )


def commit(root: Path, pointers: list[str]) -> None:
    """Commit `dvc.lock`, the metrics and the logs' pointers, and nothing else; then push, if there is an upstream."""
    paths = [name for name in (*_GENERATED, *pointers) if _git(root, "status", "--porcelain", "--", name).stdout]
    for words in (("add", "--all"), ("commit", "--message", "Refit the robots")) if paths else ():
        if (done := _git(root, *words, "--", *paths)).returncode:
            raise SimtrueError(f"`git {words[0]}` failed: {brief(done.stderr or done.stdout)}. The results are kept.")
    if _works(root, "rev-parse", "@{upstream}") and not _works(
        root, "merge-base", "--is-ancestor", "HEAD", "@{upstream}"
    ):
        update(root, may_commit=True)
        _over_network(root, "push", "--quiet")
