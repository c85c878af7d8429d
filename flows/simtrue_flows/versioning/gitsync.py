"""Git's part in a scheduled run. DVC's remote holds logs by hash; only a commit says which of them are current."""

from __future__ import annotations

from pathlib import Path

from simtrue.errors import SimtrueError, listed
from simtrue.files import write_file
from simtrue.job import CHAMPIONS, precedent_file
from simtrue_flows.outages import brief
from simtrue_flows.versioning import dvcfile, git, pointers

_UPSTREAM = "@{upstream}"
_COMMITTED_RESULTS = (*dvcfile.UNCACHED_RESULTS, ".gitignore")
"""By file, so that none of the user's beside them is pushed."""


def update(root: Path, may_commit: bool) -> None:
    """Bring in the upstream branch, if there is one.

    This machine's own `dvc.lock` and results stay. Pointers give way, and `pointers.merge` then keeps local logs.
    """
    if not _has_upstream(root):
        return
    git.check_no_merge_under_way(root)
    git.run_on_remote(root, "fetch")
    if git.is_ancestor(root, _UPSTREAM, "HEAD"):
        return
    changed_upstream = git.changed_files(root, f"HEAD...{_UPSTREAM}")
    present = [name for name in changed_upstream if (root / name).is_file()]
    local_results = {name: (root / name).read_bytes() for name in present if _is_generated(name)}
    moved_pointers = [name for name in present if name in pointers.bases(root)]
    _note_common_bases(root, moved_pointers)
    try:
        for name in (*local_results, *moved_pointers):
            _discard_changes(root, name)
        _merge(root, may_commit, moved_pointers)
    finally:
        for name, content in local_results.items():
            write_file(root / name, content)


def commit(root: Path, robots: list[str], pointer_files: list[str]) -> None:
    """Commit `dvc.lock`, these robots' metrics and champions' choices, and these pointers. Push to any upstream."""
    git.check_no_merge_under_way(root)
    results = [f"results/{robot}/{name}" for robot in robots for name in _COMMITTED_RESULTS]
    results += [precedent_file(Path(), robot).as_posix() for robot in robots]
    gitignores = [Path(name).with_name(".gitignore").as_posix() for name in pointer_files]
    candidates = dict.fromkeys([dvcfile.LOCK_FILE, *results, *pointer_files, *gitignores])
    modified = [name for name in candidates if git.is_modified(root, name)]
    if modified:
        _run_or_stop(root, "add", "--all", "--", *modified)
        _run_or_stop(root, "commit", "--message", "Refit the robots", "--", *modified)
    if _has_upstream(root) and not git.is_ancestor(root, "HEAD", _UPSTREAM):
        update(root, may_commit=True)
        git.run_on_remote(root, "push")


def _has_upstream(root: Path) -> bool:
    return git.succeeds(root, "rev-parse", _UPSTREAM)


def _is_generated(name: str) -> bool:
    return Path(name).parts[0] in (dvcfile.LOCK_FILE, "results", CHAMPIONS)


def _note_common_bases(root: Path, moved_pointers: list[str]) -> None:
    """Take each base back to the commit that upstream started from, which lacks the logs that were added here."""
    ancestor = git.run(root, "merge-base", "HEAD", _UPSTREAM).stdout.strip()
    for name in moved_pointers:
        local_hash = pointers.hash_in((root / name).read_text(encoding="utf-8"))
        if pointers.bases(root)[name] != local_hash:  # the logs have yet to follow an earlier move
            continue
        ancestors_hash = pointers.hash_in(git.text_at(root, ancestor, name))
        if ancestors_hash:
            pointers.note_bases(root, {name: ancestors_hash})


def _discard_changes(root: Path, name: str) -> None:
    """Put a file back as it is in HEAD, or remove it if HEAD lacks it."""
    if not git.succeeds(root, "checkout", "HEAD", "--", name):
        git.run(root, "rm", "--cached", "--force", "--quiet", "--", name)
        (root / name).unlink()


def _merge(root: Path, may_commit: bool, moved_pointers: list[str]) -> None:
    """A conflict in a pointer goes to upstream, and one in a result to this machine. Any other is the user's."""
    merge = git.run(root, "merge", "--no-edit", "--ff" if may_commit else "--ff-only", _UPSTREAM)
    if merge.returncode == 0:
        return
    conflicts = git.changed_files(root, "--diff-filter=U")
    if conflicts and all(_is_generated(name) or name in moved_pointers for name in conflicts):
        for name in conflicts:
            side = "MERGE_HEAD" if name in moved_pointers else "HEAD"
            git.run(root, "checkout", side, "--", name)
        if git.succeeds(root, "commit", "--no-edit"):
            return
    git.run(root, "merge", "--abort")
    cause = f"conflicts in {listed(conflicts)}" if conflicts else brief(merge.stderr)
    raise SimtrueError(
        f"The upstream branch cannot be merged ({cause}). Commit what was changed in {root}, and run `git pull` there."
    )


def _run_or_stop(root: Path, command: str, *arguments: str) -> None:
    result = git.run(root, command, *arguments)
    if result.returncode != 0:
        raise SimtrueError(f"`git {command}` failed: {brief(result.stderr or result.stdout)}. The results are kept.")
