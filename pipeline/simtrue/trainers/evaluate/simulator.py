"""The robot of a manifest under a policy, and its source model beside it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.errors import InputError
from simtrue.job import Job
from simtrue.manifest import Manifest
from simtrue.model.rig import rigged
from simtrue.model.structure import Structure
from simtrue.names import ParameterName
from simtrue.sim.live import usual_jitter
from simtrue.sim.twin import RANDOM_SIZES
from simtrue.trainers.dynamics import rig_of
from simtrue.trainers.evaluate.cast import Cast
from simtrue.trainers.evaluate.episodes import PUNCTUAL, ClosedLoop, Episodes, Timing, robot_of, substeps_of
from simtrue.trainers.evaluate.task import Task
from simtrue.trainers.gains import Retuning, commanded_gains

_COUNT = "custom.episode"
"""The values tell the loop how many episodes there are, so there must be one."""


class Simulator(ClosedLoop):
    def __init__(
        self,
        job: Job,
        manifest: Manifest,
        rate: float,
        on_rig: bool = False,
        gains: Mapping[str, tuple[float, float]] = {},
        as_shipped: bool = False,
        with_sensors: bool = True,
    ) -> None:
        """The policy acts `rate` times a second. `gains` are a task's. `as_shipped` takes the model without the fit."""
        _refuse_if_changed(job, manifest)
        rig = rig_of(manifest) if on_rig else rig_of(manifest).off_stand
        contacts_off = [(first, second) for first, second in manifest["structure"]["contacts_off"] if on_rig]
        _, source = rigged(job.bundle.lean, rig)
        self.source = source
        self.logged_gains = commanded_gains(source, manifest.parameters)
        self._retuning = Retuning(source, self.logged_gains, gains)

        self._own = _shipped_values(manifest) if as_shipped else _twin_values(manifest)
        tops = self._own if as_shipped else {name: entry["range"][1] for name, entry in manifest.parameters.items()}
        retuned = self._retuning.applied({name: np.array([x]) for name, x in (tops | {_COUNT: 0.0}).items()})
        highest = {name: float(column[0]) for name, column in retuned.items() if name != _COUNT}
        structure = Structure(sound_solver=False) if as_shipped else Structure.of(manifest)
        plant, layout = robot_of(
            job, rig, highest, structure, contacts_off, with_sensors or bool(job.settings.plugins.transform)
        )
        jitter = 0.0 if as_shipped else usual_jitter(manifest.parameters)
        super().__init__(job, plant, layout, substeps_of(rate, plant.dt, "--rate"), jitter)

    def own_values(self, episodes: int) -> Values:
        """Those of the twin, or of the model as it was shipped, in every episode."""
        return {name: np.full(episodes, x) for name, x in (self._own or {_COUNT: 0.0}).items()}

    def run(
        self,
        task: Task,
        samples: Values,
        seconds: float,
        seed: int,
        later: Values | None = None,
        extra_delay: float | Array = 0.0,
        timing: Timing = PUNCTUAL,
        cast: Cast | None = None,
    ) -> Episodes:
        retuned = self._retuning.applied
        return super().run(task, retuned(samples), seconds, seed, later and retuned(later), extra_delay, timing, cast)


def _refuse_if_changed(job: Job, manifest: Manifest) -> None:
    same_model = manifest["provenance"]["models"].get(job.settings.model) == job.bundle.digest()
    same_plugins = job.editors.keys() <= manifest.parameters.keys()
    if not (same_model and same_plugins):
        raise InputError(f"{job.settings.model} or a plug-in has changed since the fit. Run `simtrue fit {job.name}`.")


def _twin_values(manifest: Manifest) -> dict[str, float]:
    """A random torque is for training, so the best prediction has none."""
    return {name: 0.0 if name.endswith(RANDOM_SIZES) else entry["value"] for name, entry in manifest.parameters.items()}


def _shipped_values(manifest: Manifest) -> dict[str, float]:
    """The model holds all but the plug-ins' parameters."""
    custom = {name: entry for name, entry in manifest.parameters.items() if ParameterName(name).is_custom}
    return {name: entry["value"] if entry["nominal"] is None else entry["nominal"] for name, entry in custom.items()}
