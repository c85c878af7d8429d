"""A simulated project with its answer, and the draws that all generators share."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from numpy.random import Generator

ROBOT = "rig"


@dataclass
class Case:
    model: str
    logs: dict[str, pd.DataFrame]
    settings: dict[str, object]
    """The robot's keys in params.yaml, beside `model` and `logs`."""
    truth: dict[str, list[float]]
    """The values that each parameter really took. There are several where the logs differ."""
    is_expressible: bool = True
    """Whether the settings allow a model that is right."""
    cause: set[str] = field(default_factory=set)
    """Patterns of the parameters that are not listed and should be, or that give the same logs as those."""
    must_name_cause: bool = False
    warning: str | None = None
    """The code of a finding without which the user would not know what is the matter."""
    equivalent: dict[str, float] = field(default_factory=dict)
    """Values that are as right as the true ones, since no log could tell them apart."""
    rescaling: set[str] = field(default_factory=set)
    """Patterns of parameters that give the same logs as the cause, once inertia and friction are rescaled."""
    model_file: str = "model.xml"

    def write(self, folder: Path) -> None:
        (folder / "logs").mkdir(parents=True)
        for name, log in self.logs.items():
            log.to_parquet(folder / "logs" / f"{name}.parquet")
        (folder / self.model_file).write_text(self.model, encoding="utf-8")
        robot = {"model": self.model_file, "logs": "logs", **self.settings}
        (folder / "params.yaml").write_text(yaml.safe_dump({"robots": {ROBOT: robot}}), encoding="utf-8")
        (folder / "truth.yaml").write_text(yaml.safe_dump(self.truth), encoding="utf-8")


def listed_case(model: str, logs: dict[str, pd.DataFrame], truth: dict[str, float], **entries: dict) -> Case:
    """A right model that lists the parameters of `truth`. `entries` has the settings of those that need any."""
    parameters = {name: entries.get(name, {}) for name in truth}
    return Case(model, logs, {"parameters": parameters}, constant(truth))


def constant(values: dict[str, float]) -> dict[str, list[float]]:
    return {name: [float(value)] for name, value in values.items()}


def between(random: Generator, low: float, high: float) -> float:
    """A draw that is even in the logarithm."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def sign(random: Generator) -> float:
    return float(random.choice([-1, 1]))


def misjudged(random: Generator, value: float, most: float = 2.5) -> float:
    """A first guess that is off by a factor of 1.2 or more, so that a sound fit must beat it."""
    return value * between(random, 1.2, most) ** sign(random)


def noisy(random: Generator, values: np.ndarray, sigma: float) -> np.ndarray:
    return values + random.normal(0, sigma, values.shape)


def tones(random: Generator, time: np.ndarray) -> np.ndarray:
    """Five sines between about 0.3 and 4 Hz, with an RMS of 1."""
    hertz = np.geomspace(0.35, 4, 5) * random.uniform(0.8, 1.2, 5)
    wave = np.sin(2 * np.pi * (hertz * time[:, None] + random.random(5))) @ hertz**-0.3
    return wave / np.sqrt(np.mean(wave**2))


def delayed(signal: np.ndarray, steps: int) -> np.ndarray:
    """The signal that many steps later. It is 0 until then."""
    return np.concatenate([np.zeros_like(signal[:steps]), signal])[: len(signal)]
