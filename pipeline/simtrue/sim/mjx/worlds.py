"""A batch of simulations on JAX's device. It is in double precision, as MuJoCo is, so callers use `precisely`."""

from __future__ import annotations

import contextlib
import copy
import io
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.sim.backend import Simulations
from simtrue.sim.compiled.unsupported import Unsupported

with contextlib.redirect_stdout(io.StringIO()):  # it says that Warp is missing, which is not needed here
    from mujoco import mjx

_LEAST_FRICTION = 1e-9
"""MJX takes a dry friction of 0 for an equality constraint, which locks the joint."""
_FRICTIONS = ("dof_frictionloss", "tendon_frictionloss")
_STATE = ("qpos", "qvel", "act", "ctrl", "qacc_warmstart")
_AGREEMENT = 1e-3
"""In m and rad. The two find other points of contact for some shapes, such as a tilted box on a plane."""


def precisely() -> Any:
    """A context. It leaves a user's own JAX code as it is."""
    return jax.enable_x64()


def has_accelerator() -> bool:
    return bool(jax.default_backend() != "cpu")


class Worlds(NamedTuple):
    model: Any
    fields: dict[str, Any]
    """Those of the model that differ between the simulations, with a row for each."""

    def step(self, data: Any, dofs: Any = (), changes: Mapping[str, Any] = {}) -> Any:
        """`changes` are `dof_` fields as effects have them for this step, as (simulation, one of the `dofs`)."""

        def one(fields: dict[str, Any], own: dict[str, Any], data: Any) -> Any:
            model = self.model.replace(**fields)
            changed = {name: getattr(model, name).at[dofs].set(_floored(name, x)) for name, x in own.items()}
            return mjx.step(model.replace(**changed), data)

        return jax.vmap(one)(self.fields, dict(changes), data)


def worlds_of(model: mujoco.MjModel, simulations: Simulations, with_effects: Sequence[int] | Array = ()) -> Worlds:
    """With the fields that were written, and what MuJoCo derived from them. Effects may add friction to some dofs."""
    model = copy.copy(model)
    differing = {}
    for name, rows in simulations.written_fields().items():
        if name.startswith("opt."):
            if (rows != rows[0]).any():
                raise Unsupported(f"a parameter sets the model's {name}")
            setattr(model.opt, name.removeprefix("opt."), rows[0])
        elif (rows != rows[0]).any():
            differing[name] = rows
        elif name != "bvh_aabb":
            getattr(model, name)[:] = rows[0]
    for name in (name for name in _FRICTIONS if name in differing):  # MJX gives a row only to what has some
        getattr(model, name)[:] = differing[name].max(axis=0)
    model.dof_frictionloss[list(with_effects)] = _floored(
        "dof_frictionloss", model.dof_frictionloss[list(with_effects)]
    )

    on_device = _put(model)
    fields = {}
    for name, rows in differing.items():
        if isinstance(getattr(on_device, name, None), jax.Array):
            fields[name] = _floored(name, jnp.asarray(rows))
        elif hasattr(on_device, name):
            raise Unsupported(f"a parameter sets the model's {name}")
    return Worlds(on_device, fields)


def data_of(worlds: Worlds, simulations: Simulations) -> Any:
    """In the simulations' present state."""
    state = {name: jnp.asarray(simulations.data_field(name)) for name in _STATE}
    return _repeated(mjx.make_data(worlds.model), simulations.size).replace(**state)


def have_diverged(qvel: Array) -> Array:
    """(simulation,). Unlike MuJoCo, MJX resets nothing, so one that has diverged stays so."""
    return np.asarray(~(np.abs(qvel) < mujoco.mjMAXVAL).all(axis=1))


def seconds_per_step(model: mujoco.MjModel, start: mujoco.MjData, size: int, steps: int, expected: Array) -> float:
    """For so many copies of the model. It is infinite unless they end in the `expected` pose."""
    with precisely():
        try:
            worlds = Worlds(_put(model), {})
        except Unsupported:
            return np.inf
        state = {name: jnp.asarray(getattr(start, name)) for name in _STATE}
        data = _repeated(mjx.make_data(worlds.model).replace(**state), size)
        run = jax.jit(lambda first: jax.lax.fori_loop(0, steps, lambda _, data: worlds.step(data), first).qpos)
        compiled = run.lower(data).compile()
        began = time.perf_counter()
        poses = np.asarray(compiled(data))
    return (time.perf_counter() - began) / steps if np.abs(poses - expected).max() < _AGREEMENT else np.inf


def _put(model: mujoco.MjModel) -> Any:
    try:
        return mjx.put_model(model, impl="jax")
    except NotImplementedError as error:
        raise Unsupported(f"MJX lacks a part of the model: {error}") from None


def _repeated(data: Any, size: int) -> Any:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (size, *leaf.shape)), data)


def _floored(name: str, values: Any) -> Any:
    return values.clip(_LEAST_FRICTION) if name in _FRICTIONS else values
