"""Pieces of work on Dask's workers. A piece carries its model, plug-ins and aligned data, so no disk is shared."""

from __future__ import annotations

import contextlib
import pickle
import tempfile
import threading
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
from simtrue_flows import environment
from simtrue_flows.outages import Unreachable, brief

_PATIENCE = 10


@task(task_run_name="{label}", cache_policy=NO_CACHE, persist_result=False)
def work(label: str, packed: bytes, versions: dict[str, str]) -> bytes:
    """Values travel as opaque bytes, so that neither Prefect nor Dask rebuilds an array in another layout."""
    if different := [name for name, version in versions.items() if provenance.versions().get(name) != version]:
        raise SimtrueError(f"A Dask worker has another version of {listed(different)}. Install the same everywhere.")
    import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the limit reaches it too

    threadpool_limits(1)  # for good: a piece that ends must not lift it under another thread's
    piece: Piece = pickle.loads(packed)
    with tempfile.TemporaryDirectory() as scratch:
        return pickle.dumps(replace(piece, job=replace(piece.job, root=Path(scratch)))(), protocol=4)


@contextlib.contextmanager
def workers(address: str) -> Iterator[Spread]:
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise InputError("--dask needs simtrue's `dask` extra. Install it here and on every worker.") from None
    from distributed import KilledWorker

    submitting, checked = threading.Lock(), list[bool]()
    with DaskTaskRunner(address=address, client_kwargs={"timeout": _PATIENCE}) as runner:

        def spread(pieces: Sequence[Piece]) -> list[Any]:
            try:
                with submitting:
                    if not checked:
                        _check(runner.client)
                        checked.append(True)
                    futures = [runner.submit(work.with_options(name=p.stage), _parameters(p)) for p in pieces]
                return [pickle.loads(_awaited(runner.client, future)) for future in futures]
            except KilledWorker:
                raise SimtrueError("Several Dask workers died on the same task. Give them more memory.") from None
            except (OSError, ValueError, CancelledError, RuntimeError) as error:
                if checked and runner.client.status == "running" and runner.client.nthreads():
                    raise
                checked.clear()
                raise Unreachable(
                    f"No Dask worker answers at {address}: {brief(error)}. Start them, or leave out --dask."
                ) from None

        yield spread


def _awaited(client: Any, future: Any) -> bytes:
    """Dask itself would wait for a new worker for ever."""
    while True:
        with contextlib.suppress(TimeoutError):
            return bytes(future.result(timeout=_PATIENCE / 5))
        client.wait_for_workers(1, timeout=3 * _PATIENCE)


def _parameters(piece: Piece) -> dict[str, Any]:
    label = "-".join(filter(None, [piece.stage, piece.job.name, piece.job.unit, "remote"]))
    return {"label": label, "packed": pickle.dumps(piece, protocol=4), "versions": provenance.versions()}


def _check(client: Any) -> None:
    client.wait_for_workers(1, timeout=_PATIENCE)
    for worker, fault in client.run(_greet, PREFECT_API_URL.value(), on_error="return").items():
        if fault:
            raise SimtrueError(
                f"The Dask worker {worker} is not ready: {brief(fault)}. Each needs simtrue, and must reach the "
                "Prefect server; workers on other machines need a shared one, in PREFECT_API_URL."
            )


def _greet(api: str) -> None:
    environment.quiet()
    with contextlib.suppress(urllib.error.HTTPError):  # a server that wants a key is there all the same
        urllib.request.urlopen(f"{api}/health", timeout=_PATIENCE).close()
