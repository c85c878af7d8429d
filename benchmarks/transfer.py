"""How well policies transfer to a hidden, simulated hopping leg, by what they were trained on.

python benchmarks/transfer.py [--seeds 5] [--first-seed 0] [--plot FILE] [--keep FOLDER]

A seed whose results are in the FOLDER is not run again.

Each policy has 12 to 18 weights, starts from the same gait, and gets 1400 episodes of CMA-ES. The task and the budgets
were fixed on a robot that is not among the seeds. A policy trains on:

1. The first guess; or ± 50% of it, with up to 30 ms of delay.
2. and 3. Fits of four days on a stand, which shows neither the carriage's mass nor the foot's friction.
4. Refits. Each round adds four days of 3 s of the policy's own hops to the stand's logs.
5. The ranges of 4, with the gait scaled by features of the last hop; or the policy of 4 with a bounded residual.
6. The hidden robot itself.

All are tested on the same 200 new days. After 4 s the leg gets 15% more mass and 10% less stall torque. It has
recovered once its reward stays above 80% of what it was.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import t as student

from experiment import markdown
from hopper import lab, robot, task
from hopper.task import CONTEXT, GAIT, Policy, train
from simtrue.trainers.evaluate.scores import worst_tenth

MEASURES = ("mean", "worst 10%", "failures", "recovery, s")
BROAD, CEILING = "1. broad ranges", "6. the hidden robot"
LOOP, LOOP_VALUES = "4. two rounds: ranges", "4. two rounds: values"
TEST_DAYS, TEST_SECONDS, ROUNDS = 200, 4.0, 2
BOUND, RELAXED_BOUND = 0.05, 0.5
"""Radians."""
ABRUPT = {"mass": 1.15, "stall_torque": 0.9}
"""Factors: a payload, and a weaker supply."""
_RECOVERED = 0.8
"""Of the mean reward in the second before the change. The leg has recovered once it stays above that."""


def policies(seed: int, folder: Path) -> Iterator[tuple[str, Policy]]:
    def trained(fit: lab.Fit, draw: task.Draw) -> Policy:
        return train(fit.returns, draw, seed, Policy, GAIT)

    plain = lab.on_stand(folder / "plain", seed, parameters=lab.PLAIN)
    yield "1. nominal", trained(plain, plain.nominal)
    yield BROAD, trained(plain, plain.broad)
    yield "2. plain fit: values", trained(plain, plain.identified)
    yield "2. plain fit: ranges", trained(plain, plain.draw)

    fit = lab.on_stand(folder / "auto", seed, auto=True)
    yield "3. auto: values", trained(fit, fit.identified)
    yield "3. auto: ranges", (policy := trained(fit, fit.draw))

    logs = {}
    for number in range(1, ROUNDS + 1):
        logs |= lab.policy_logs(policy, seed, number)
        refit = lab.refit(folder / f"round{number}", seed, logs)
        print(f"seed {seed}, round {number}: {refit.manifest.grade}", file=sys.stderr)
        if refit.manifest.accepted:  # otherwise a lab keeps what it has
            fit, policy = refit, trained(refit, refit.draw)
        yield LOOP if number == ROUNDS else "4. one round: ranges", policy
    yield LOOP_VALUES, trained(fit, fit.identified)

    adapting = train(fit.returns, fit.draw, seed, lambda w: Policy(w[:, :GAIT], w[:, GAIT:]), GAIT + CONTEXT)
    yield "5. adapting", adapting
    yield "5. … context frozen", replace(adapting, history="frozen")
    yield "5. … history shuffled", replace(adapting, history="shuffled")
    for way, bound in (("5. bounded residual", BOUND), ("5. … bound relaxed", RELAXED_BOUND)):
        yield way, train(fit.returns, fit.draw, seed, partial(Policy, policy.gait, None, bound=bound), 2 * CONTEXT)

    def returns(own: task.Task, days: dict, episode_seed: int) -> np.ndarray:
        return sum(lab.on_robot(own, days, np.random.default_rng(episode_seed), task.SECONDS))

    yield CEILING, train(returns, partial(robot.days, seed), seed, Policy, GAIT)


def tested(policy: Policy, seed: int) -> list[float]:
    """Every policy meets the same days, which no fit and no training has seen. The change comes after those seconds."""
    days = robot.days(seed, TEST_DAYS, np.random.default_rng([seed, 2]))
    later = days | {name: factor * days[name] for name, factor in ABRUPT.items()}
    random = np.random.default_rng([seed, 3])
    before, after = np.split(
        np.array(list(lab.on_robot(policy.task(), days, random, 2 * TEST_SECONDS, later=later))), 2
    )
    is_back = after > _RECOVERED * before[-round(1 / task.PERIOD) :].mean(axis=0)
    steps_back = np.logical_and.accumulate(is_back[::-1], axis=0).sum(axis=0)
    means = before.mean(axis=0)
    return [
        means.mean(),
        float(worst_tenth(means)),
        np.mean(before[-1] == 0),
        TEST_SECONDS - steps_back.mean() * task.PERIOD,
    ]


def study(folder: Path, seed: int) -> dict[str, list[float]]:
    file, began = folder / f"{seed}.json", time.process_time()
    if not file.exists():
        found = {}
        for way, policy in policies(seed, folder / str(seed)):
            found[way] = tested(policy, seed)
            print(
                seed, way, np.round(found[way], 3), f"{time.process_time() - began:.0f} s", file=sys.stderr, flush=True
            )
        file.write_text(json.dumps(found))
    return json.loads(file.read_text())


def interval(values: np.ndarray, form: str = ".2f") -> str:
    half = student.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    return f"{values.mean():{form}} ± {half:{form.lstrip('+')}}"


def report(scores: dict[str, np.ndarray]) -> None:
    """Each is (seed, measure)."""
    forms = (".2f", ".2f", ".0%", ".1f")
    print(
        markdown(["trained on", *MEASURES], [[way, *map(interval, own.T, forms)] for way, own in scores.items()]), "\n"
    )
    claims = [
        (CEILING, BROAD, 0),
        (LOOP, BROAD, 0),
        (LOOP, "3. auto: ranges", 0),
        (LOOP, LOOP_VALUES, 1),
        (LOOP, "3. auto: values", 1),
        ("5. adapting", LOOP, 0),
        ("5. adapting", "5. … context frozen", 0),
        ("5. adapting", "5. … history shuffled", 0),
        ("5. bounded residual", LOOP, 0),
        ("5. bounded residual", "5. … bound relaxed", 0),
    ]
    gains = {f"{one} over {other}: {MEASURES[m]}": scores[one][:, m] - scores[other][:, m] for one, other, m in claims}
    rows = [[claim, interval(gain, "+.3f"), f"{np.sum(gain > 0)} of {len(gain)}"] for claim, gain in gains.items()]
    print(markdown(["paired by seed", "gain", "seeds won"], rows))
    gap, closed = (gain.mean() for gain in list(gains.values())[:2])
    print(f"\nThe loop closes {closed / gap:.0%} of the gap between broad ranges and the ceiling.")


def plot(scores: dict[str, np.ndarray], file: Path) -> None:
    figure = Figure((10, 4.6), layout="constrained")
    for m, axes in enumerate(figure.subplots(1, len(MEASURES), sharey=True)):
        for row, own in enumerate(scores.values()):
            axes.scatter(own[:, m], np.full(len(own), row), 20, "#1c62c4", alpha=0.45)
            axes.scatter(own[:, m].mean(), row, 110, "black", marker="|")
        axes.set(title=MEASURES[m], yticks=range(len(scores)), yticklabels=list(scores), ylim=(len(scores) - 0.5, -0.5))
        axes.grid(axis="y", color="0.92")
    figure.supxlabel("On the hidden, simulated hopper. A dot is a seed, and a bar their mean.", fontsize=10)
    figure.savefig(file, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--keep", type=Path)
    asked = parser.parse_args()
    os.environ["SIMTRUE_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    seeds = range(asked.first_seed, asked.first_seed + asked.seeds)
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(2) as pool:
        found = list(pool.map(partial(study, asked.keep or Path(scratch)), seeds))
    scores = {way: np.array([own[way] for own in found]) for way in found[0]}
    report(scores)
    if asked.plot:
        plot(scores, asked.plot)


if __name__ == "__main__":
    main()
