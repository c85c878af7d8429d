"""simtrue beside `mujoco.sysid`, on the same simulated data, start and threads.

    python benchmarks/speed.py [tx40 | go2 | arm | quadruped | "arm with inertias" | humanoid | scaling | errors]...

Every measurement runs in a process of its own. By default it runs the scaling, and the real TX40's and Go2's
models, whose folder SIMTRUE_SHARED names. Without it, the example arm and quadruped take their place.
"""

from __future__ import annotations

import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import mujoco
import numpy as np
from mujoco.batch import Batch

import in_step
from experiment import Experiment, Result, markdown, ours
from workloads import NOISE, workload

THREADS = 2
SIMULATED = ("tx40", "go2", "arm", "quadruped", "arm with inertias", "humanoid")
PEER_STEPS = {"arm with inertias": 10, "humanoid": 2}
"""Where the peer would take many minutes it is stopped early, so its time is a lower bound."""


def alone(function: Callable, *arguments):
    """The function's result, and its process's peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_memory, function, *arguments).result()


def _with_memory(function: Callable, *arguments):
    result, status = function(*arguments), Path("/proc/self/status")
    if status.exists():  # unlike getrusage, this does not inherit the parent's peak
        return result, int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2


def run_ours(folder: Path, threads: int, robot: str = "robot") -> tuple[Result, float]:
    """Also the share of the fit's CPU time that is spent stepping."""
    os.environ["SIMTRUE_THREADS"], inside = str(threads), in_step.watch()
    result = ours(folder, robot)
    return result, inside[0] / result.cpu_seconds


def run_peer(made: Experiment, backend: str, iterations: int) -> Result:
    import peer

    return peer.fit(made, np.array(NOISE), THREADS, backend, iterations=iterations)


def bare_mujoco(folder: Path, threads: int) -> float:
    """The seconds for one large batch with no Python in it, whose scaling is all that this machine can give."""
    model = mujoco.MjModel.from_xml_path(str(folder / "model.xml"))
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    batch = Batch(model, 64, threads)
    controls = np.random.default_rng(0).uniform(-0.1, 0.1, (64, 2000, model.nu))
    began = time.perf_counter()
    batch.rollout(2000, controls, record=["qpos"])
    return time.perf_counter() - began


def both_thread_counts(folder: Path, repeats: int):
    """The median run on two threads and on one, and bare MuJoCo's median gain from the second thread.

    They alternate, so that a slow spell of the machine hits them all.
    """
    pairs, gains = [], []
    for _ in range(repeats):
        pairs.append([alone(run_ours, folder, threads) for threads in (THREADS, 1)])
        gains.append(bare_mujoco(folder, 1) / bare_mujoco(folder, THREADS))
    medians = [sorted(runs, key=lambda run: run[0][0].seconds)[repeats // 2] for runs in zip(*pairs, strict=True)]
    return *medians, statistics.median(gains)


def whole_fit(folder: Path) -> tuple[float, float]:
    """The seconds that `simtrue fit` takes, and its peak memory in MB."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "simtrue_flows", "fit", "--threads", str(THREADS)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024


def compare(name: str, folder: Path, backends: list[str]) -> list[str]:
    """Leaves only the peer's fastest back end in `backends`."""
    made = workload(name)
    ((result, _), memory), ((single, share), _), bare = both_thread_counts(made.write(folder), 3)
    tried = {backend: alone(run_peer, made, backend, PEER_STEPS.get(name, 30)) for backend in backends}
    backends[:] = [min(tried, key=lambda backend: tried[backend][0].seconds)]
    theirs, their_memory = tried[backends[0]]
    whole = alone(whole_fit, made.write(folder, holdout=0.3))[0][0]
    determined = [n for n in made.truth if n in result.intervals]

    def cells(found: Result, megabytes: float) -> list[str]:
        worst = max(abs(found.values[n] / made.truth[n] - 1) for n in determined)
        return [f"{found.seconds:.1f} s", f"{found.steps / 1e6:.2f} M", f"{megabytes:.0f} MB", f"{worst:.3%}"]

    print(f"{name}: peer's back end {backends[0]}; {len(determined)} of {len(made.truth)} determined", file=sys.stderr)
    return [
        name + (f" (peer: at most {PEER_STEPS[name]} iterations)" if name in PEER_STEPS else ""),
        *(" / ".join(pair) for pair in zip(cells(result, memory), cells(theirs, their_memory), strict=True)),
        f"{theirs.seconds / result.seconds:.0f}×",
        f"{whole:.1f} s, {theirs.seconds / whole:.1f}×",
        f"{share:.0%}",
        f"{single.seconds / result.seconds:.2f}× / {bare:.2f}×",
    ]


def errors(folder: Path) -> None:
    """Which of two sound estimators is nearer on one log is chance, so this compares them on several."""
    made = [workload("arm", seed=seed) for seed in range(8)]
    fits = {
        "ours": [alone(run_ours, one.write(folder), THREADS)[0][0] for one in made],
        "peer": [alone(run_peer, one, "mujoco", 30)[0] for one in made],
    }
    for who, results in fits.items():
        pairs = zip(made, results, strict=True)
        found = np.array([[result.values[n] / x - 1 for n, x in one.truth.items()] for one, result in pairs])
        worst = np.abs(found).max(axis=1).mean()
        print(f"arm, {len(made)} seeds, {who}: RMS error {np.sqrt(np.mean(found**2)):.4%}, mean worst {worst:.3%}")


def scaling(folder: Path) -> None:
    """The whole command, on ten times the logs and on ten times the joints."""
    pairs = [[("quadruped", 360), ("quadruped", 3600)], [("3 joints", 60), ("humanoid", 60)]]
    for pair in pairs:
        runs = [alone(whole_fit, workload(*size).write(folder, holdout=0.3))[0] for size in pair]
        cells = [
            f"{name}, {length} s: {run[0]:.0f} s, {run[1]:.0f} MB"
            for (name, length), run in zip(pair, runs, strict=True)
        ]
        print(f"{'; '.join(cells)}; {runs[1][0] / runs[0][0]:.1f} times as long", flush=True)


def main(names: list[str]) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    pairs = [f"{title}: ours / peer" for title in ("time", "steps", "peak memory", "worst error")]
    rest = ["faster by", "whole `simtrue fit`", "CPU in the step", "2 threads over 1: ours / bare MuJoCo"]
    print(markdown(["workload", *pairs, *rest], []))
    backends = ["mujoco", "scipy_parallel_fd", "scipy"] if names[0] in ("tx40", "arm") else ["mujoco"]
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            if name in SIMULATED:
                print("| " + " | ".join(compare(name, Path(folder), backends)) + " |", flush=True)
            else:
                {"errors": errors, "scaling": scaling}[name](Path(folder))


if __name__ == "__main__":
    robots = ["tx40", "go2"] if os.environ.get("SIMTRUE_SHARED") else ["arm", "quadruped"]
    main(sys.argv[1:] or [*robots, "scaling"])
