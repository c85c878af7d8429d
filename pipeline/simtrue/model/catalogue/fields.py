"""A MuJoCo model, or a batch of them, as the target of a writer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.inertia import tensor
from simtrue.model.catalogue.writing import Element, Index

Fields = Callable[[str], Array]
"""A model field by name, writable, with a leading axis of simulations."""

OBJECT_TYPES = {
    "joint": mujoco.mjtObj.mjOBJ_JOINT,
    "body": mujoco.mjtObj.mjOBJ_BODY,
    "geom": mujoco.mjtObj.mjOBJ_GEOM,
    "site": mujoco.mjtObj.mjOBJ_SITE,
    "pair": mujoco.mjtObj.mjOBJ_PAIR,
    "tendon": mujoco.mjtObj.mjOBJ_TENDON,
    "actuator": mujoco.mjtObj.mjOBJ_ACTUATOR,
}


def count_of(model: mujoco.MjModel, kind: str) -> int:
    return int(model.njnt if kind == "joint" else getattr(model, f"n{kind}"))


def element_of(model: mujoco.MjModel, kind: str, i: int) -> Element:
    return Element(kind, int(i), mujoco.mj_id2name(model, OBJECT_TYPES[kind], i) or "")


def fields_of(model: mujoco.MjModel) -> Fields:
    """One model as a batch of one."""
    return lambda name: getattr(model, name)[None]


class ModelTarget:
    def __init__(
        self,
        fields: Fields,
        model: mujoco.MjModel,
        locate: Callable[[Element], int] = lambda element: element.id,
        simulations: Array | slice = slice(None),
    ) -> None:
        """`model` gives the layout of the fields. `locate` finds an element in it, if it is not the source model."""
        self._fields = fields
        self._model = model
        self._locate = locate
        self._simulations = simulations

    def get(self, field: str, element: Element, index: Index, nominal: float) -> Any:
        return self._fields(field)[self._entry(field, element, index)]

    def set(self, field: str, element: Element, index: Index, value: Any) -> None:
        array = self._fields(field)
        entry = self._entry(field, element, index)
        if field == "qpos0" and self._model.nkey:  # keyframes keep their physical place when a joint's zero moves
            address = entry[1]
            self._fields("key_qpos")[self._simulations, :, address] += (value - array[entry])[:, None]
        array[entry] = value

    def set_inertia(self, body: Element, moments: Array) -> None:
        entry = self._simulations, self._locate(body)
        principal_moments, orientation = principal_axes(moments)
        self._fields("body_inertia")[entry] = principal_moments
        self._fields("body_iquat")[entry] = orientation

    def _entry(self, field: str, element: Element, index: Index) -> tuple[Any, ...]:
        row = self._locate(element)
        if field.startswith("dof_"):
            row = self._model.jnt_dofadr[row]
        elif field.startswith("qpos"):
            row = self._model.jnt_qposadr[row]
        return self._simulations, row + index[0], *index[1:]


def principal_axes(moments: Array) -> tuple[Array, Array]:
    """`body_inertia` and `body_iquat`, for each row of six moments."""
    distinct, which = np.unique(moments, axis=0, return_inverse=True)
    principal_moments, axes = np.linalg.eigh(tensor(distinct))
    right_handed = axes * np.sign(np.linalg.det(axes))[:, None, None]
    quaternions = np.empty((len(axes), 4))
    for quaternion, frame in zip(quaternions, right_handed, strict=True):
        mujoco.mju_mat2Quat(quaternion, frame.ravel())
    return principal_moments[which], quaternions[which]
