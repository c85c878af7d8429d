"""The SQLite store inside a project, for users who have no MLflow server."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from pathlib import Path

from simtrue_flows.environment import STATE

_ARTIFACT_FOLDER = f"/{STATE}/artifacts"
_COLUMNS_WITH_PATHS = {"experiments": "artifact_location", "runs": "artifact_uri", "model_versions": "storage_location"}
"""By table."""
_BUSY_TIMEOUT = 60
"""Seconds to wait for another user of the database, such as `simtrue ui`."""


def prepare(database: Path, artifact_root: str) -> None:
    if not database.exists():
        _create(database, artifact_root)
    _follow_move(database, artifact_root)


def _create(database: Path, artifact_root: str) -> None:
    """Whole or not at all: the tables are made in a draft, which is then renamed."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    for abandoned in database.parent.glob("mlflow.*.draft*"):
        abandoned.unlink()
    draft = database.with_name(f"mlflow.{os.getpid()}.draft")
    SqlAlchemyStore(f"sqlite:///{draft.as_posix()}", artifact_root).engine.dispose()
    draft.replace(database)


def _follow_move(database: Path, artifact_root: str) -> None:
    """The project may have moved. MLflow stores absolute paths, and has no call that changes them."""
    with contextlib.closing(sqlite3.connect(database, timeout=_BUSY_TIMEOUT)) as connection, connection:
        for table, column in _COLUMNS_WITH_PATHS.items():
            query = f"select distinct {column} from {table} where {column} like ?"
            for (old,) in connection.execute(query, [f"file:%{_ARTIFACT_FOLDER}%"]).fetchall():
                new = artifact_root + old.rpartition(_ARTIFACT_FOLDER)[2]
                if new != old:
                    connection.execute(f"update {table} set {column} = ? where {column} = ?", [new, old])
