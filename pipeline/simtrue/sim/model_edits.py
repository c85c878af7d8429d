"""Parameters that a user's plug-in writes into the model's spec. Only these need a compile per candidate."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.errors import InputError
from simtrue.model.catalogue.fields import Fields
from simtrue.model.plugins import Plugin
from simtrue.sim.backend import MODEL_FIELDS


class ModelEdits:
    def __init__(self, spec: mujoco.MjSpec, unedited: mujoco.MjModel, plugins: Mapping[str, Plugin]) -> None:
        """`plugins` is keyed by parameter."""
        self._spec = spec
        self._unedited = unedited
        self._edits = {name: plugin.load() for name, plugin in plugins.items()}
        self._changes: dict[tuple[float, ...], dict[str, Array]] = {}

    def __bool__(self) -> bool:
        return bool(self._edits)

    def write(self, fields: Fields, values: Values) -> None:
        """Set in each simulation the fields that the plug-ins change at its values."""
        if not self._edits:
            return
        table = np.column_stack([values[name] for name in self._edits])
        distinct, which = np.unique(table, axis=0, return_inverse=True)
        for k, row in enumerate(map(tuple, distinct)):
            if row not in self._changes:
                self._changes[row] = self._changed_fields(self._compile(row))
            for name, array in self._changes[row].items():
                fields(name)[which == k] = array

    def _compile(self, row: tuple[float, ...]) -> mujoco.MjModel:
        spec = self._spec.copy()
        for edit, value in zip(self._edits.values(), row, strict=True):
            edit(spec, float(value))
        try:
            return spec.compile()
        except ValueError as error:
            raise InputError(
                f"A plug-in made a model that does not compile, at {row}: {error}. Narrow its bounds."
            ) from None

    def _changed_fields(self, edited: mujoco.MjModel) -> dict[str, Array]:
        changed = {}
        for name in sorted(MODEL_FIELDS):
            new = _field(edited, name)
            old = _field(self._unedited, name)
            if np.shape(new) != np.shape(old):
                raise InputError(f"A plug-in changed the size of the model's {name}. It may only change values.")
            is_ours = name.startswith("bvh_") or name in ("opt.enableflags", "opt.disableflags")
            if not is_ours and not np.array_equal(new, old):
                changed[name] = np.array(new)
        return changed


def _field(model: mujoco.MjModel, name: str) -> Any:
    return getattr(model.opt, name.removeprefix("opt.")) if name.startswith("opt.") else getattr(model, name)
