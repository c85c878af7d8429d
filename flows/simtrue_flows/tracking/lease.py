"""A lock among machines that share nothing but an MLflow store.

MLflow has no locks or transactions, but of all who create a registered model of one name, exactly one succeeds. So the
lock is an empty model, which exists while it is held. It is a lease: the holder keeps renewing it, and one that stops
changing was left by a kill. Each waiter times that on its own clock, so the machines' clocks need not agree.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

from mlflow import MlflowClient
from mlflow.entities.model_registry import RegisteredModel
from mlflow.exceptions import MlflowException

from simtrue import progress

_RENEWAL_PERIOD = 3.0
"""Seconds between the holder's signs of life."""
_EXPIRY = 30.0
"""Seconds without one, after which the holder counts as dead: ten periods, so that a busy machine does not."""
_POLL_PERIOD = 1.0
"""Seconds between a waiter's tries: short beside a publish, and no load for a server."""
_DESCRIPTION = "A lock, which simtrue holds while it publishes. One that a kill left behind is removed by the next run."

_EXISTS = "RESOURCE_ALREADY_EXISTS"
_ABSENT = "RESOURCE_DOES_NOT_EXIST"
_FORBIDDEN = "PERMISSION_DENIED"


@contextlib.contextmanager
def held(client: MlflowClient, name: str) -> Iterator[None]:
    """Wait for the lease of this name, and keep it until the block ends."""
    lease = _acquire(client, name)
    if lease is None:
        yield
        return
    done = threading.Event()
    renewer = threading.Thread(target=_renew_until, args=(client, lease, done), daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        with contextlib.suppress(MlflowException):  # then it expires
            if _is_still_held(client, lease):
                client.delete_registered_model(name)


def _acquire(client: MlflowClient, name: str) -> RegisteredModel | None:
    """None if the server's permissions leave this user no way to get it, which must not stop them from publishing."""
    while True:
        try:
            return client.create_registered_model(name, description=_DESCRIPTION)
        except MlflowException as error:
            if error.error_code == _FORBIDDEN:
                return None
            if error.error_code not in (_EXISTS, _ABSENT):  # the latter if it is released as MLflow words the refusal
                raise
        try:
            _wait_for_expiry(client, name)
            client.delete_registered_model(name)
        except MlflowException as error:
            if error.error_code == _FORBIDDEN:
                return None
            if error.error_code != _ABSENT:
                raise
        time.sleep(_POLL_PERIOD)  # so that a waiter who saw the same expiry does not delete the new lease


def _wait_for_expiry(client: MlflowClient, name: str) -> None:
    """If the lease is released instead, MLflow's error that it does not exist ends the wait."""
    last_renewal = None
    last_change_seen = time.monotonic()
    while True:
        renewal = client.get_registered_model(name).last_updated_timestamp
        if renewal != last_renewal:
            last_renewal = renewal
            last_change_seen = time.monotonic()
        elif time.monotonic() - last_change_seen > _EXPIRY:
            return
        progress.say("waiting for another machine to publish")
        time.sleep(_POLL_PERIOD)


def _renew_until(client: MlflowClient, lease: RegisteredModel, done: threading.Event) -> None:
    while not done.wait(_RENEWAL_PERIOD):
        with contextlib.suppress(MlflowException):  # the next renewal may get through
            if _is_still_held(client, lease):
                client.update_registered_model(lease.name, _DESCRIPTION)


def _is_still_held(client: MlflowClient, lease: RegisteredModel) -> bool:
    """It may have passed to another machine, while this one was suspended."""
    current = client.get_registered_model(lease.name)
    return bool(current.creation_timestamp == lease.creation_timestamp)
