"""Many simulations of one model. This is the only user of `mujoco.batch`, and of MuJoCo's private names.

`pyproject.toml` caps MuJoCo's version for the sake of those names, and a test fails when one of them moves.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS, Batch, SimulationError

from simtrue import mujoco_warnings, threads
from simtrue.arrays import Array
from simtrue.model.catalogue.fields import Fields, fields_of

__all__ = ["MODEL_FIELDS", "Batch", "Models", "Simulations", "models_in"]


class Simulations:
    """A batch in which one simulation's failure stops no other."""

    def __init__(self, model: mujoco.MjModel, size: int, shapes: mujoco.MjData) -> None:
        """`shapes` is any data of the model. Making one costs more than the batch, so the caller keeps it."""
        self._batch = Batch(model, size, min(threads.count(), size))
        self._batch._data = self._shapes = shapes
        self._changed: set[str] = set()
        self.size = size
        self.failed = np.zeros(size, bool)
        """Those that MuJoCo refused, or that diverged. It resets the latter, so their numbers look sound."""

    def model_field(self, name: str) -> Array:
        """A field of `MjModel`, or `opt.<name>`, with a row per simulation. Write to it."""
        self._changed.add(name)
        return self._batch.expand(name)

    def written_fields(self) -> dict[str, Array]:
        """Those that may differ from the model's, also by what was derived from others."""
        return {name: rows for name in sorted(MODEL_FIELDS) if (rows := self._batch.expanded(name)) is not None}

    def data_field(self, name: str) -> Array:
        """A live view of a field of `MjData`, with a row per simulation. Only the state may be written to."""
        return self._batch.bind(name)

    @property
    def state(self) -> Array:
        """All that one step hands to the next."""
        return self._batch.state

    def update_constants(self) -> None:
        """Derive what follows from the fields that were written, if anything does."""
        if self._changed.intersection(mujoco.MjModel._setconst_inputs):
            self._call(self._batch.set_const)

    def reset(self, keyframe: int) -> None:
        """-1 stands for the model's defaults."""
        self._call(lambda: self._batch.reset(keyframe=keyframe))

    def forward(self) -> None:
        self._call(self._batch.forward)

    def advance(self, steps: int, ctrl: Array | None, record: Sequence[str]) -> dict[str, Array]:
        """Step under `ctrl`, which is (simulation, step, control), or else under the controls as they stand.

        Each recorded field is (simulation, step, ...), as it is after that step.
        """
        recorded = {}
        for name in record:
            template = np.asarray(getattr(self._shapes, name))
            dtype = np.int32 if template.dtype.kind == "i" else template.dtype
            recorded[name] = np.empty((self.size, steps, *template.shape), dtype)
        self._call(lambda: self._batch.rollout(steps, ctrl, record=record, out=recorded))
        warning_counts = self._batch.warning[..., 1]
        self.failed |= warning_counts.any(axis=1)
        return recorded

    def step(self) -> None:
        """One step under the controls as they stand. The caller silences MuJoCo's warnings, once for all its steps."""
        try:
            self._batch.step()
        except SimulationError as error:
            self.failed[error.ids] = True
        self.failed |= self._batch.warning[..., 1].any(axis=1)

    @mujoco_warnings.silenced()
    def _call(self, call: Callable[[], object]) -> None:
        try:
            call()
        except SimulationError as error:
            self.failed[error.ids] = True


@dataclass(frozen=True)
class Models:
    """A user's model or batch, as a batch."""

    model: mujoco.MjModel
    size: int
    fields: Fields
    update_constants: Callable[[Array], None]
    """Takes the simulations whose fields were written."""


def models_in(target: mujoco.MjModel | Batch) -> Models:
    if isinstance(target, Batch):
        return Models(target.model, target.nsim, target.expand, target.set_const)
    return Models(target, 1, fields_of(target), lambda _: mujoco.mj_setConst(target, mujoco.MjData(target)))
