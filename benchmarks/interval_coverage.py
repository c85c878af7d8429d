"""How often 95% intervals hold the truth, for simtrue and for `mujoco.sysid` on the same simulated data.

python benchmarks/interval_coverage.py [--seeds 200] [--peer-seeds 40] [--only TEXT]
"""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from experiment import Experiment, Result, markdown, multisine, ours, play, true_model

DT, SECONDS, SHORT = 0.005, 4.0, 2.0
LINK = """<body name="{0}" pos="0 0 {1}"><joint name="{0}" axis="{2}" armature="0.03" damping="0.2" {3}/>
<inertial pos="0 0.02 -0.15" mass="1" diaginertia="0.008 0.008 0.002"/>"""
ROBOTS = {
    "pendulum": (
        [("a", 0, "0 1 0", 'frictionloss="0.03"')],
        {"joint.a.armature": 0.04, "joint.a.damping": 0.15, "joint.a.frictionloss": 0.05, "body.a.mass": 1.2},
    ),
    "arm": (
        [("a", 0, "1 0 0", ""), ("b", -0.1, "0 1 0", ""), ("c", -0.3, "0 1 0", 'frictionloss="0.03"')],
        {"joint.a.damping": 0.3, "joint.b.damping": 0.25, "joint.c.damping": 0.15}
        | {"joint.b.armature": 0.04, "joint.c.frictionloss": 0.05, "body.c.mass": 1.2},
    ),
}
CELLS = (
    "white noise",
    "low-passed noise",
    "quantized",
    "unequal channels",
    "torque disturbance",
    "positions only",
    "closed loop",
    "value on its bound",
    "short log",
)


def coloured(random: np.random.Generator, shape: tuple[int, ...], hertz: float = 5.0) -> np.ndarray:
    keep = np.exp(-2 * np.pi * hertz * DT)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=(shape[0] + 100, shape[1])), axis=0)[100:]


def experiment(robot: str, cell: str, seed: int, seconds: float = SECONDS) -> tuple[Experiment, np.ndarray]:
    """Also returns each channel's noise. Every seed has its own commands."""
    links, truth = ROBOTS[robot]
    bodies = "".join(LINK.format(*link) for link in links) + "</body>" * len(links)
    motors = "".join(f'<motor name="{name}" joint="{name}"/>' for name, *_ in links)
    option = f'<option timestep="{DT}" integrator="implicitfast"/>'
    xml = f"<mujoco>{option}<worldbody>{bodies}</worldbody><actuator>{motors}</actuator></mujoco>"
    if cell == "value on its bound":
        truth = {name: 0.0 if name.endswith("frictionloss") else value for name, value in truth.items()}
    random, count = np.random.default_rng([seed, CELLS.index(cell)]), len(links)
    steps = round((SHORT if cell == "short log" else seconds) / DT)
    commands, start = 1.5 * multisine(steps, DT, count, random), random.uniform(-0.3, 0.3, count)
    sigma = np.repeat([1e-3, 2e-2], count)
    if cell == "unequal channels":
        sigma = np.concatenate([[2e-4, 5e-3, 1e-3][:count], [0.2, 5e-3, 5e-2][:count]])
    shape = (steps, 2 * count)
    noise = sigma * (coloured(random, shape) if cell == "low-passed noise" else random.normal(size=shape))
    pushes = 0.05 * coloured(random, (steps, count))

    def each_step(k: int, data) -> None:
        if cell == "torque disturbance":
            data.qfrc_applied[:] = pushes[k]
        else:  # a servo acts on the noisy readings, and the torque that it sends is what is logged
            error = commands[k] / 3 - data.qpos - noise[k, :count]
            data.ctrl[:] = commands[k] = 10 * error - 0.5 * (data.qvel + noise[k, count:])

    hook = each_step if cell in ("torque disturbance", "closed loop") else None
    state = np.hstack(play(true_model(xml, truth), commands, start, hook))
    state = np.round(state / (3.5 * sigma)) * 3.5 * sigma if cell == "quantized" else state + noise
    if cell == "positions only":
        return Experiment(xml, truth, commands, state[:, :count], None, start), sigma[:count]
    return Experiment(xml, truth, commands, state[:, :count], state[:, count:], start), sigma


def run(task: tuple[str, str, int, bool]) -> tuple[dict[str, float], list[Result]]:
    *which, with_peer = task
    made, sigma = experiment(*which)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        results = [ours(made.write(Path(folder)))]
        if with_peer:
            import peer

            results.append(peer.fit(made, sigma, threads=1, with_intervals=True))
    return made.truth, results


def score(truth: dict[str, float], results: list[Result]) -> list[str]:
    """Coverage over all parameters and of the worst one; the width over what the scatter calls for; the refusals."""
    errors = np.array([[r.values[name] - value for name, value in truth.items()] for r in results])
    low, high = np.array([[r.intervals.get(name, (np.nan, np.nan)) for name in truth] for r in results]).transpose(
        2, 0, 1
    )
    given, true = np.isfinite(low), np.array(list(truth.values()))
    inside = ((low <= true + 1e-12) & (true <= high)).sum(axis=0)
    ratio = np.nanmean(high - low, axis=0) / (
        2 * 1.96 * np.sqrt(np.nanmean(np.where(given, errors**2, np.nan), axis=0))
    )
    worst = np.min(inside / np.maximum(given.sum(axis=0), 1))
    return [f"{inside.sum() / given.sum():.1%}", f"{worst:.1%}", f"{np.nanmax(ratio):.2f}", f"{1 - given.mean():.0%}"]


def error_ratio(done: list[tuple[dict[str, float], list[Result]]]) -> float:
    """Of the median errors, as the geometric mean over the parameters that are not on a bound."""
    errors = [[[abs(r.values[n] - x) for n, x in truth.items() if x] for r in results] for truth, results in done]
    own, theirs = np.median(errors, axis=0)
    return float(np.exp(np.mean(np.log(own / theirs))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--peer-seeds", type=int, default=40, help="the first so many are also fitted by the peer")
    parser.add_argument("--only", default="", help="the cells whose robot and name hold this text")
    options = parser.parse_args()
    os.environ["SIMTRUE_THREADS"] = "1"
    header = ["robot", "data", "covered", "worst parameter", "widest", "no interval"]
    print(markdown(header + ["peer: covered", "our error over the peer's"] * bool(options.peer_seeds), []))
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for robot, cell in ((r, c) for r in ROBOTS for c in CELLS if options.only in f"{r} {c}"):
            done = list(
                pool.map(run, [(robot, cell, seed, seed < options.peer_seeds) for seed in range(options.seeds)])
            )
            truth, both = done[0][0], done[: options.peer_seeds]
            beside = [score(truth, [results[1] for _, results in both])[0], f"{error_ratio(both):.2f}"] if both else []
            print(
                "| " + " | ".join([robot, cell, *score(truth, [results[0] for _, results in done]), *beside]) + " |",
                flush=True,
            )


if __name__ == "__main__":
    main()
