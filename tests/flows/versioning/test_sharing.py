"""Two clones that share logs through git and a DVC remote. Nothing is fitted here, so any bytes do for a log."""

import contextlib
import subprocess

import pytest

from services import IDENTITY, git
from simtrue import InputError, SimtrueError
from simtrue_flows.outages import Unreachable
from simtrue_flows.versioning import gitsync, journal, storage, workspace
from simtrue_flows.versioning.git import is_modified


@contextlib.contextmanager
def dvc(folder):
    with contextlib.chdir(folder), workspace.opened(folder) as repo, repo.scm_context(quiet=True):
        yield repo


def write(folder, files, place="logs"):
    (folder / place).mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / place / name).unlink() if text is None else (folder / place / name).write_text(text)


def share(folder, files, place="logs", push=True):
    write(folder, files, place)
    with dvc(folder) as repo:
        repo.add(place)
        if push:
            repo.push([f"{place}.dvc"])
    for line in ("add --all", "commit -m logs", "push -u origin main"):
        git(folder, line)


def night(folder, commit=False):
    """The logs, after what a scheduled run does first."""
    with contextlib.chdir(folder):
        journal.recover(folder)
        workspace.note_new_pointers(folder)
        gitsync.update(folder, commit)
        storage.fetch_logs(folder, "logs")
    return {path.name: path.read_text() for path in (folder / "logs").iterdir()}


@pytest.fixture
def clones(tmp_path, monkeypatch, request):
    for name, value in IDENTITY.items():
        monkeypatch.setenv(name, value)
    git(tmp_path, "init --bare --initial-branch main origin")
    git(tmp_path, "init --initial-branch main laptop")
    laptop, place = tmp_path / "laptop", getattr(request, "param", "logs")
    git(laptop, f"remote add origin {tmp_path}/origin")
    workspace.set_up(laptop)
    stages = "stages:\n  convert: {cmd: cp -r raw logs, deps: [raw], outs: [logs]}\n"
    (laptop / "dvc.yaml").write_text(stages if place == "raw" else "stages: {}\n")
    with (laptop / ".dvc/config").open("a") as config:
        config.write(f"    remote = store\n['remote \"store\"']\n    url = {tmp_path}/remote\n")
    share(laptop, {"a": "1", "b": "1"}, place)
    git(tmp_path, "clone origin server")
    return laptop, tmp_path / "server"


@pytest.mark.parametrize("committed", [False, True])
def test_changes_on_both_sides_are_merged(clones, committed):
    laptop, server = clones
    night(server)
    write(server, {"here": "2"})
    assert night(server) == {"a": "1", "b": "1", "here": "2"}
    if committed:
        git(server, "commit -am here")
    share(laptop, {"a": None, "b": "corrected", "there": "3"})
    assert night(server, committed) == night(server, committed) == {"b": "corrected", "here": "2", "there": "3"}
    write(server, {"here": None})
    assert "here" not in night(server, committed)


def test_a_log_that_was_changed_on_both_sides_is_not_overwritten(clones):
    laptop, server = clones
    night(server)
    write(server, {"a": "mine"})
    share(laptop, {"a": "theirs"})
    with pytest.raises(InputError, match="logs/a was changed both here and in a commit"):
        night(server)
    (server / "logs/a").rename(server / "logs/c")
    assert night(server) == {"a": "theirs", "b": "1", "c": "mine"}


@pytest.mark.parametrize("discard", ["stash", "checkout .", "reset --hard"])
def test_a_log_that_no_commit_held_stays_when_git_discards_the_pointer(clones, discard):
    _, server = clones
    night(server)
    write(server, {"new": "2"})
    night(server)
    git(server, discard)
    assert night(server) == {"a": "1", "b": "1", "new": "2"}

    write(server, {"a": "corrected"})
    night(server)
    git(server, discard)
    with pytest.raises(InputError, match=r"logs/a was changed.*`dvc commit logs.dvc`"):
        night(server)
    with dvc(server) as repo:
        repo.commit("logs.dvc", force=True)
    assert night(server) == {"a": "corrected", "b": "1", "new": "2"}


def test_a_log_that_only_dvc_add_has_seen_stays(clones):
    laptop, _ = clones
    write(laptop, {"new": "2"})
    with dvc(laptop) as repo:
        repo.add("logs")
    git(laptop, "stash")
    assert night(laptop) == {"a": "1", "b": "1", "new": "2"}


def test_a_log_of_another_branch_goes_and_comes_back(clones, capsys):
    _, server = clones
    night(server)
    git(server, "switch -c trial")
    write(server, {"new": "2"})
    night(server)
    git(server, "commit -am trial")
    git(server, "switch main")
    assert sorted(night(server)) == ["a", "b"]
    assert "Removed logs/new" in capsys.readouterr().out
    git(server, "switch trial")
    assert night(server)["new"] == "2"


@pytest.mark.parametrize("clones", ["raw"], indirect=True)
def test_a_log_among_the_outputs_of_a_stage_is_not_deleted(clones):
    _, server = clones
    night(server)
    write(server, {"by_hand": "2"})
    with pytest.raises(InputError, match="DVC would delete logs/by_hand to run the stage convert"):
        night(server)
    (server / "logs/by_hand").rename(server / "raw/by_hand")
    assert night(server) == {"a": "1", "b": "1", "by_hand": "2"}


def test_a_forgotten_push_changes_nothing_until_it_is_made(clones):
    laptop, server = clones
    night(server)
    share(laptop, {"c": "2"}, push=False)
    with pytest.raises(Unreachable, match="dvc push"):
        night(server)
    assert sorted(path.name for path in (server / "logs").iterdir()) == ["a", "b"]
    share(laptop, {"d": "3"})
    assert sorted(night(server)) == ["a", "b", "c", "d"]


def test_a_pull_by_hand_before_the_first_run_and_after_a_kill(clones):
    laptop, server = clones
    with dvc(server) as repo:
        repo.pull()
    killed = journal.journaled(server, server / "logs.dvc")
    killed.__enter__()
    share(laptop, {"a": "corrected"})
    git(server, "pull")
    assert night(server) == {"a": "corrected", "b": "1"} and not git(server, "status --porcelain")


@pytest.mark.parametrize("clones", ["raw"], indirect=True)
def test_logs_that_a_stage_makes_follow_their_raw_data(clones):
    laptop, server = clones
    assert sorted(night(server)) == ["a", "b"]
    share(laptop, {"c": "2"}, "raw")
    assert sorted(night(server)) == ["a", "b", "c"] and not is_modified(server, "raw.dvc")


def test_a_users_own_merge_is_left_alone(clones):
    laptop, server = clones
    for folder in clones:
        (folder / "notes").write_text(folder.name)
        for line in ("add notes", "commit -m notes"):
            git(folder, line)
    git(laptop, "push")
    subprocess.run(["git", "pull", "--no-rebase"], cwd=server, capture_output=True)
    (server / "notes").write_text("resolved")
    with pytest.raises(SimtrueError, match="under way"):
        night(server, commit=True)
    assert (server / "notes").read_text() == "resolved"


def test_a_commit_holds_only_what_was_pushed(clones):
    _, server = clones
    results = ("one/metrics.json", "one/manifest.json", "one/plots/own.svg", "two/metrics.json")
    for name in ("notes", *(f"results/{result}" for result in results)):
        (server / name).parent.mkdir(parents=True, exist_ok=True)
        (server / name).write_text("{}")
    git(server, "add notes")
    gitsync.commit(server, ["one"], [])
    assert git(server, "show --name-only --format= origin/main").split() == ["results/one/metrics.json"]
