"""Whether a batch is to run in MJX. It does if a short trial shows that to be faster, and to agree with MuJoCo."""

from __future__ import annotations

import functools
import importlib.util
import os
import time

import mujoco

from simtrue import mujoco_warnings, threads
from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.sim.plant import Plant

VARIABLE = "SIMTRUE_MJX"
_WORTH_COMPILING = 60.0
"""Seconds that MuJoCo would take. JAX compiles for some tens of them, once for the trial and once for the work."""
_FEWEST_STEPS = 1_000_000
"""Fewer take less than that, on any model that MJX can run."""
_CLEARLY = 2.0
"""Times as fast. The trial has no effects, and hands nothing to the host."""
_TRIAL_SECONDS = 0.3
"""Long enough for a robot to land on its feet."""


def takes(plant: Plant, size: int, steps: int) -> bool:
    """For so many simulations of so many steps. `SIMTRUE_MJX=1` takes every batch with contacts, and 0 none."""
    chosen = os.environ.get(VARIABLE, "")
    if chosen not in ("", "0", "1"):
        raise InputError(f"{VARIABLE} is '{chosen}'. Set it to 0 or 1, or unset it.")
    if chosen == "0" or not (chosen or size * steps >= _FEWEST_STEPS) or not plant.contact_pairs:
        return False
    if not importlib.util.find_spec("mujoco.mjx"):
        if chosen:
            raise InputError(f"{VARIABLE}=1 needs MJX. Install simtrue with its 'gpu' extra, or unset that.")
        return False
    if chosen:
        return True
    on_the_cpu = _in_mujoco(plant)[0] * size / threads.count()
    return on_the_cpu * steps > _WORTH_COMPILING and _CLEARLY * _on_the_device(plant, size) < on_the_cpu


@functools.lru_cache(maxsize=8)
@mujoco_warnings.silenced()
def _in_mujoco(plant: Plant) -> tuple[float, Array]:
    """The seconds that a step takes, and the pose at the trial's end."""
    data = _at_the_start(plant.model)
    began = time.perf_counter()
    mujoco.mj_step(plant.model, data, _trial_steps(plant))
    return (time.perf_counter() - began) / _trial_steps(plant), data.qpos.copy()


@functools.lru_cache(maxsize=8)
def _on_the_device(plant: Plant, size: int) -> float:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # a trainer may be using the same GPU
    from simtrue.sim.mjx import worlds

    if not worlds.has_accelerator():
        return float("inf")
    return worlds.seconds_per_step(
        plant.model, _at_the_start(plant.model), size, _trial_steps(plant), _in_mujoco(plant)[1]
    )


def _at_the_start(model: mujoco.MjModel) -> mujoco.MjData:
    data = mujoco.MjData(model)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    return data


def _trial_steps(plant: Plant) -> int:
    return max(round(_TRIAL_SECONDS / plant.dt), 1)
