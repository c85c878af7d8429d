"""Git's part in a scheduled run. DVC's remote holds logs by hash; only a commit says which of them are current."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from simtrue.errors import InputError, SimtrueError, listed
from simtrue.files import write_file
from simtrue_flows.outages import PATIENCE, Unreachable, brief
from simtrue_flows.versioning import pointers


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


def head(root: Path) -> str:
    return _git(root, "rev-parse", "--verify", "--quiet", "HEAD").stdout.strip() if shutil.which("git") else ""


def is_modified(root: Path, name: str) -> bool:
    return bool(_git(root, "status", "--porcelain", "--", name).stdout)


def _refuse_if_busy(root: Path) -> None:
    for name in ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"):
        if (root / _git(root, "rev-parse", "--git-path", name).stdout.strip()).exists():
            raise SimtrueError(f"A merge or a rebase is under way in {root}, so git was left alone. Finish it.")


def update(root: Path, may_commit: bool) -> None:
    """Bring in the upstream branch, if there is one.

    This machine's own `dvc.lock` and results stay. Pointers give way, and `pointers.merge` then keeps local logs.
    """
    if not _works(root, "rev-parse", "@{upstream}"):
        return
    _refuse_if_busy(root)
    _over_network(root, "fetch", "--quiet")
    if _works(root, "merge-base", "--is-ancestor", "@{upstream}", "HEAD"):
        return
    theirs = _paths(root, "HEAD...@{upstream}")
    ours = {name: (root / name).read_bytes() for name in theirs if _is_generated(name) and (root / name).is_file()}
    moved = [name for name in theirs if name in pointers.noted(root) and (root / name).is_file()]
    _note_common_base(root, moved)
    try:
        for name in (*ours, *moved):
            if not _works(root, "checkout", "HEAD", "--", name):
                _git(root, "rm", "--cached", "--force", "--quiet", "--", name)
                (root / name).unlink()
        _merge(root, may_commit, moved)
    finally:
        for name, content in ours.items():
            write_file(root / name, content)


def _is_generated(name: str) -> bool:
    return Path(name).parts[0] in ("dvc.lock", "results")


def _note_common_base(root: Path, moved: list[str]) -> None:
    """Logs that were added here are no part of what upstream started from."""
    base = _git(root, "merge-base", "HEAD", "@{upstream}").stdout.strip()
    for name in moved:
        in_step = pointers.noted(root)[name] == pointers.hash_in((root / name).read_text(encoding="utf-8"))
        if in_step and (md5 := pointers.hash_in(_git(root, "show", f"{base}:./{name}").stdout)):
            pointers.note(root, {name: md5})


def _merge(root: Path, may_commit: bool, moved: list[str]) -> None:
    if not (done := _git(root, "merge", "--no-edit", "--ff" if may_commit else "--ff-only", "@{upstream}")).returncode:
        return
    clashes = _paths(root, "--diff-filter=U")
    if clashes and all(_is_generated(name) or name in moved for name in clashes):
        for name in clashes:
            _git(root, "checkout", "MERGE_HEAD" if name in moved else "HEAD", "--", name)
        if _works(root, "commit", "--no-edit"):
            return
    _git(root, "merge", "--abort")
    cause = f"conflicts in {listed(clashes)}" if clashes else brief(done.stderr)
    raise SimtrueError(
        f"The upstream branch cannot be merged ({cause}). Commit what was changed in {root}, and run `git pull` there."
    )


def commit(root: Path, robots: list[str], logs: list[str]) -> None:
    """Commit `dvc.lock`, these robots' metrics and these pointers, and nothing else. Push if there is an upstream."""
    _refuse_if_busy(root)
    own = [f"results/{robot}/{name}" for robot in robots for name in ("metrics.json", "plots", ".gitignore")]
    beside = [Path(name).with_name(".gitignore").as_posix() for name in logs]
    paths = [name for name in dict.fromkeys(["dvc.lock", *own, *logs, *beside]) if is_modified(root, name)]
    for words in (("add", "--all"), ("commit", "--message", "Refit the robots")) if paths else ():
        if (done := _git(root, *words, "--", *paths)).returncode:
            raise SimtrueError(f"`git {words[0]}` failed: {brief(done.stderr or done.stdout)}. The results are kept.")
    if _works(root, "rev-parse", "@{upstream}") and not _works(
        root, "merge-base", "--is-ancestor", "HEAD", "@{upstream}"
    ):
        update(root, may_commit=True)
        _over_network(root, "push", "--quiet")
