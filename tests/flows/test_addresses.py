"""No part of a password reaches a message or a log. Every server here is a closed port on loopback."""

import contextlib
import logging
import socket
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simtrue import SimtrueError
from simtrue_flows import addresses, terminal
from simtrue_flows.orchestration import servers
from simtrue_flows.tracking import store
from simtrue_flows.versioning import git, storage, workspace


@pytest.fixture(autouse=True)
def no_address_in_use(monkeypatch):
    monkeypatch.setattr(addresses, "_in_use", set())


@pytest.fixture
def closed():
    """Bound and not listening, so it refuses."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{port.getsockname()[1]}"


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("https://lab:a@b@host:5000/mlflow", "https://host:5000/mlflow"),
        ("https://token@host/lab.git", "https://host/lab.git"),
        ("postgresql+psycopg2://lab@[::1]:5432/db?password=a", "postgresql+psycopg2://[::1]:5432/db"),
        ("mssql+pyodbc:///?odbc_connect=PWD%3Da", "mssql+pyodbc:///"),
        ("lab:a@host:8786", "host:8786"),
        ("http://lab:a/b@host", "http://***"),
        ("postgresql://host/db?password=a@b", "postgresql://***"),
        ("sqlite:////home/me@lab/mlflow.db", "sqlite:////home/me@lab/mlflow.db"),
        ("databricks", "databricks"),
    ],
)
def test_what_is_shown_of_an_address(address, shown):
    assert addresses.public(address) == shown


@given(
    st.text("@:/?#&=[]%+ '\"é\\", min_size=1, max_size=4),
    st.sampled_from(["http://lab:{}@host:5000/path", "postgresql://lab@host/db?password={}", "lab:{}@host:8786"]),
)
def test_a_quoted_address_gives_away_no_part_of_any_password(marks, form):
    address = form.format(f"first{marks}second")
    addresses.note_in_use(address)
    text = addresses.public(address) + addresses.redacted(f"cannot reach '{address}': refused")
    assert "first" not in text and "second" not in text
    assert "cannot reach" in text and text.endswith("refused")


@pytest.mark.parametrize(
    ("address", "error"),
    [
        ("postgresql://lab:made@Up-secret@host/db", 'could not translate host name "up-secret@host" to address'),
        ("http://lab:secret/word@host", "Port could not be cast to integer value as 'secret'"),
        ("http://host/?token=secret", "Max retries exceeded with url: /?token=secret/api/2.0/mlflow"),
        ("postgresql://lab:a%20secret@host/db", "invalid dsn: password='a secret'"),
    ],
)
def test_a_part_that_a_library_split_off_is_in_no_traceback_and_no_log(address, error, monkeypatch, capsys, caplog):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    terminal.report_failure(ValueError(error))
    terminal.report_failure(OSError(error))
    logging.getLogger("library").warning("Retrying: %s", error, exc_info=ValueError(error))
    said = capsys.readouterr().err + caplog.text
    assert said.count(error[:10]) == 4 and "secret" not in said


@pytest.mark.parametrize(
    "form",
    [
        "http://lab:made@up-secret@{}",
        "http://{}/?token=up-secret",
        "postgresql://lab@{}/db?password=up-secret",
    ],
)
def test_mlflow(form, closed, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", form.format(closed))
    with pytest.raises(SimtrueError, match=closed) as raised:
        store.check_reachable(tmp_path)
    assert "secret" not in str(raised.value) + store.link(tmp_path, "1", "run")


def test_git_and_dvc_remotes(closed, tmp_path):
    address = f"http://lab:up-secret@{closed}/lab?token=up-secret"
    for line in ("init --quiet", f"remote add origin {address}"):
        subprocess.run(["git", *line.split()], cwd=tmp_path, check=True)
    with pytest.raises(SimtrueError, match="git fetch") as raised:
        git.run_on_remote(tmp_path, "fetch")
    assert "secret" not in str(raised.value)

    workspace.set_up(tmp_path)
    with workspace.opened(tmp_path) as repo, repo.config.edit() as config:
        config["remote"]["store"] = {"url": f"http://lab:other-secret@{closed}/lab"}
        config["core"]["remote"] = "store"
    (tmp_path / "dvc.yaml").write_text("stages: {}")
    (tmp_path / "logs.dvc").write_text(f"outs: [{{md5: {'a' * 32}, hash: md5, path: logs}}]")
    with contextlib.chdir(tmp_path), pytest.raises(SimtrueError, match="DVC remote") as raised:
        storage.fetch_logs(tmp_path, "logs")
    assert "secret" not in str(raised.value) + addresses.redacted("other-secret")


def test_an_unusable_prefect_server(monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", "http://lab:made@up-secret@host/api")
    message = str(servers.unusable(RuntimeError("Failed to reach API at http://lab:made%40up-secret@host/api/")))
    assert "http://host/api" in message and "secret" not in message
