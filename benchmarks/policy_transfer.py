"""Does a walking policy do on a hidden, simulated robot what it does on the twin, and gain from training on the ranges?

    SIMTRUE_SHARED=… python benchmarks/policy_transfer.py prediction [--robots go1 biped] [--keep FOLDER]
    SIMTRUE_SHARED=… python benchmarks/policy_transfer.py training --seeds 110 120

Each seed is another robot, as `walkers/plant.py` draws it. A seed whose results are in the FOLDER is not run again.

`prediction` gives the published policy 20 variants, with other action scales, gains, delays and biases, and scores
each over 12 episodes of 3 s. `training` puts a head of nine weights on it, trains that by random search for 12
generations of 24 episodes, and scores it on the plant over 48 new ones. The budgets were fixed on another seed.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats

from experiment import markdown
from walkers import plant
from walkers.policies import HEAD_SIZES, Published
from walkers.simulators import Deployment, Lab, Scores, on_plant

VARIANTS, VARIANT_EPISODES, VARIANT_SECONDS = 20, 12, 3.0
GENERATIONS, PAIRS, TRAINING_SECONDS = 12, 12, 3.0
TEST_EPISODES = 48
_STEP_SIZE, _MOST_DIFFERENCE = 6.0, 0.15
"""A pair in which one fell would otherwise decide its generation."""
STOCK, OURS, PLANT = "the vendor's model, stock ranges", "our ranges", "the plant"


def prediction(walker: plant.Walker, lab: Lab, seed: int) -> dict[str, list[float]]:
    """Each variant's score. It has its own action scale, gains, delay and biases of the targets."""
    policy, random = Published(walker), np.random.default_rng([seed, 1])
    found: dict[str, list[float]] = {"plant": [], "twin": [], "vendor": []}
    for _ in range(VARIANTS):
        deployment = Deployment(random.uniform(0.75, 1.3), random.uniform(0.7, 1.4), random.uniform(0, 0.02))
        head = np.zeros(len(HEAD_SIZES))
        head[-1] = random.uniform(-0.25, 0.25) / HEAD_SIZES[-1]
        task = policy.task(head, biases=random.normal(0, 0.03, len(walker.spec["pose"]) - 7))
        simulators = (
            on_plant(walker, deployment),
            *(lab.on_model(deployment, as_shipped) for as_shipped in (False, True)),
        )
        for own, scores in zip(found.values(), simulators, strict=True):
            own.append(float(scores(task, VARIANT_EPISODES, VARIANT_SECONDS, seed).mean()))
    return found


def trained(policy: Published, scores: Scores, seed: int) -> np.ndarray:
    """Random search in antithetic pairs (Mania et al., 2018). The head is the mean of the last half of the steps."""
    random = np.random.default_rng([seed, 2])
    heads = [np.zeros(len(HEAD_SIZES))]
    for generation in range(GENERATIONS):
        directions = random.choice([-0.5, 0.5], (PAIRS, len(HEAD_SIZES)))
        task = policy.task(heads[-1] + np.vstack([directions, -directions]), copies=2)
        ahead, behind = scores(task, 2 * PAIRS, TRAINING_SECONDS, 1000 * seed + generation).reshape(2, PAIRS)
        differences = np.clip(ahead - behind, -_MOST_DIFFERENCE, _MOST_DIFFERENCE)
        heads.append(heads[-1] + _STEP_SIZE * differences @ directions / (2 * PAIRS * 0.5**2))
    return np.mean(heads[-GENERATIONS // 2 :], axis=0)


def training(walker: plant.Walker, lab: Lab, seed: int) -> dict[str, float]:
    """The score on the plant, by what the head was trained on. No training has met the test's episodes."""
    policy, real = Published(walker), on_plant(walker)
    heads = {"no training": np.zeros(len(HEAD_SIZES))}
    for way, scores in {STOCK: lab.on_stock_ranges(), OURS: lab.on_ranges(), PLANT: real}.items():
        heads[way] = trained(policy, scores, seed)
        print(walker.name, seed, way, heads[way].round(2), file=sys.stderr, flush=True)
    return {
        way: float(real(policy.task(head), TEST_EPISODES, TRAINING_SECONDS, seed).mean()) for way, head in heads.items()
    }


def outcome(study: str, root: Path, case: tuple[str, int]) -> dict:
    name, seed = case
    folder = root / f"{name}{seed}"
    file = folder / f"{study}.json"
    if not file.exists():
        random = np.random.default_rng([seed, len(name)])
        walker = plant.drawn(name, random)
        lab = Lab(walker, folder, random)
        found = (prediction if study == "prediction" else training)(walker, lab, seed)
        file.write_text(json.dumps({"grade": lab.dynamics.manifest.grade, "scores": found}))
    return json.loads(file.read_text())


def show_prediction(outcomes: dict[tuple[str, int], dict]) -> None:
    rows = []
    for (name, seed), found in outcomes.items():
        real, *models = map(np.array, found["scores"].values())
        ranks = [stats.spearmanr(own, real).statistic for own in models]
        twin, vendor = (np.abs(own - real).mean() for own in models)
        cells = [
            f"{real.min():.2f} to {real.max():.2f}",
            "{:.2f} / {:.2f}".format(*ranks),
            f"{twin:.3f} / {vendor:.3f}",
        ]
        rows.append([f"{name}, {seed}", found["grade"], *cells, f"{twin / vendor:.2f}"])
    header = [
        "robot, seed",
        "grade",
        "scores on the plant",
        "rank correlation: twin / vendor",
        "mean miss: twin / vendor",
    ]
    print(markdown([*header, "ratio"], rows))


def show_training(outcomes: dict[tuple[str, int], dict]) -> None:
    rows = []
    names = list(dict.fromkeys(name for name, _ in outcomes))
    for label, own in {**{name: [name] for name in names}, "both": names}.items():
        found = [each["scores"] for (name, _), each in outcomes.items() if name in own]
        scores = {way: np.array([each[way] for each in found]) for way in found[0]}
        closed, low, high = share_closed(scores[OURS] - scores[STOCK], scores[PLANT] - scores[STOCK])
        cells = [f"{own.mean():.3f}" for own in scores.values()]
        won = f"{np.sum(scores[OURS] > scores[STOCK])} of {len(found)}"
        rows.append([label, *cells, won, f"{closed:.0%} ({low:.0%} to {high:.0%})"])
    print(markdown(["robot", *scores, "ours beats stock", "gap closed"], rows))


def share_closed(gains: np.ndarray, gaps: np.ndarray) -> tuple[float, float, float]:
    """The ratio r of their means, and its 95% interval by the delta method: r ± t sd(gain - r gap) / (√n mean gap)."""
    ratio = gains.mean() / gaps.mean()
    half = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gains - ratio * gaps) / abs(gaps.mean())
    return ratio, ratio - half, ratio + half


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["prediction", "training"])
    parser.add_argument("--robots", nargs="+", default=["go1", "biped"])
    parser.add_argument("--seeds", nargs=2, type=int, default=[100, 103], help="The first, and one past the last")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--processes", type=int, default=2)
    asked = parser.parse_args()
    os.environ["SIMTRUE_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    cases = [(name, seed) for seed, name in product(range(*asked.seeds), asked.robots)]
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(asked.processes) as pool:
        found = dict(
            zip(cases, pool.map(partial(outcome, asked.study, asked.keep or Path(scratch)), cases), strict=True)
        )
    (show_prediction if asked.study == "prediction" else show_training)(dict(sorted(found.items())))


if __name__ == "__main__":
    main()
