"""Pieces of work on Dask's workers. A piece carries its model, plug-ins and aligned data, so no disk is shared."""

from __future__ import annotations

import contextlib
import pickle
import tempfile
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.settings import PREFECT_API_URL
from threadpoolctl import threadpool_limits

from simtrue.errors import InputError, SimtrueError, listed
from simtrue.stages import provenance
from simtrue.stages.pieces import Piece, Spread
from simtrue_flows import addresses, environment
from simtrue_flows.outages import Unreachable, brief

_CONTACT_TIMEOUT = 10
"""Seconds for the scheduler, a first worker or the Prefect server to answer, so that a wrong address fails soon."""
_REPLACEMENT_TIMEOUT = 30
"""Seconds to wait once no worker is left, which lets one restart. Dask itself would wait for ever."""
_POLL_PERIOD = 2
"""Seconds of waiting for a result, between checks that a worker is left."""
_PICKLE_PROTOCOL = 4
"""Fixed, so that arrays travel in the same way under every version of Python."""


@contextlib.contextmanager
def workers(address: str) -> Iterator[Spread]:
    """Yield a function that does pieces on the workers of the scheduler at this address."""
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise InputError("--dask needs simtrue's `dask` extra. Install it here and on every worker.") from None
    addresses.note_in_use(address)
    with DaskTaskRunner(address=address, client_kwargs={"timeout": _CONTACT_TIMEOUT}) as runner:
        yield _Cluster(runner, address).spread


class _Cluster:
    """Shared by the threads of all robots."""

    def __init__(self, runner: Any, address: str) -> None:
        self._runner = runner
        self._public_address = addresses.public(address)
        self._submitting = threading.Lock()
        self._workers_checked = False

    def spread(self, pieces: Sequence[Piece]) -> list[Any]:
        from distributed import KilledWorker

        try:
            futures = self._submit(pieces)
            return [pickle.loads(self._result_of(future)) for future in futures]
        except KilledWorker:
            raise SimtrueError("Several Dask workers died on the same task. Give them more memory.") from None
        except (OSError, ValueError, CancelledError, RuntimeError) as error:
            if self._is_alive():  # then the piece itself has failed
                raise
            self._workers_checked = False
            raise Unreachable(
                f"No Dask worker answers at {self._public_address}: {brief(error)}. Start them, or leave out --dask."
            ) from None

    def _submit(self, pieces: Sequence[Piece]) -> list[Any]:
        with self._submitting:
            if not self._workers_checked:
                self._check_workers()
                self._workers_checked = True
            return [self._runner.submit(do_piece.with_options(name=piece.stage), _packed(piece)) for piece in pieces]

    def _check_workers(self) -> None:
        client = self._runner.client
        client.wait_for_workers(1, timeout=_CONTACT_TIMEOUT)
        faults = client.run(_prepare_worker, PREFECT_API_URL.value(), on_error="return")
        for worker, fault in faults.items():
            if fault:
                raise SimtrueError(
                    f"The Dask worker {worker} is not ready: {brief(fault)}. Each needs simtrue, and must reach the "
                    "Prefect server; workers on other machines need a shared one, in PREFECT_API_URL."
                )

    def _result_of(self, future: Any) -> bytes:
        while True:
            with contextlib.suppress(TimeoutError):
                return bytes(future.result(timeout=_POLL_PERIOD))
            self._runner.client.wait_for_workers(1, timeout=_REPLACEMENT_TIMEOUT)

    def _is_alive(self) -> bool:
        if not self._workers_checked:
            return False
        client = self._runner.client
        return client.status == "running" and bool(client.nthreads())


def _packed(piece: Piece) -> dict[str, Any]:
    """The parameters of `do_piece`."""
    label_parts = [piece.stage, piece.job.name, piece.job.unit, "remote"]
    return {
        "label": "-".join(part for part in label_parts if part),
        "pickled": pickle.dumps(piece, protocol=_PICKLE_PROTOCOL),
        "versions": provenance.versions(),
    }


# What follows runs on the workers.


@task(task_run_name="{label}", cache_policy=NO_CACHE, persist_result=False)
def do_piece(label: str, pickled: bytes, versions: dict[str, str]) -> bytes:
    """Values travel as opaque bytes, so that neither Prefect nor Dask rebuilds an array in another layout."""
    installed = provenance.versions()
    different = [name for name, version in versions.items() if installed.get(name) != version]
    if different:
        raise SimtrueError(f"A Dask worker has another version of {listed(different)}. Install the same everywhere.")
    import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the limit reaches it too

    threadpool_limits(1)  # for good: a piece that ends must not lift it under another thread's
    piece: Piece = pickle.loads(pickled)
    with tempfile.TemporaryDirectory() as scratch:
        local_job = replace(piece.job, root=Path(scratch))
        value = replace(piece, job=local_job)()
        return pickle.dumps(value, protocol=_PICKLE_PROTOCOL)


def _prepare_worker(api: str) -> None:
    """Switch telemetry off, and raise if the Prefect server cannot be reached from here."""
    environment.quiet()
    with contextlib.suppress(urllib.error.HTTPError):  # a server that wants a key is there all the same
        urllib.request.urlopen(f"{api}/health", timeout=_CONTACT_TIMEOUT).close()
