"""Replays of logged commands in MJX. The effects are started by the `Simulator`, and then stepped on the device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from simtrue.arrays import Array
from simtrue.sim.batch_effects import Taps
from simtrue.sim.compiled.unsupported import Unsupported
from simtrue.sim.drive_starts import Sent
from simtrue.sim.drives import PASSIVE, Drives
from simtrue.sim.mjx.worlds import Worlds, data_of, have_diverged, precisely, worlds_of
from simtrue.sim.plant import Plant
from simtrue.sim.simulator import Controls, Simulator

_AT_THE_START = ("qpos", "qvel", "act")
_FOUND_IN_THE_STEP = ("sensordata", "actuator_force")


def rollout(
    simulator: Simulator,
    starts: Array,
    controls: Controls,
    past: Controls | None,
    record: Sequence[str],
    random: np.random.Generator | None,
) -> tuple[dict[str, Array], Array]:
    """The fields at the start of each step, and the simulations that diverged. It may raise `Unsupported`."""
    plant = simulator.plant
    _check(plant, controls, record)
    simulator.set_state(starts, past)
    size, steps, _ = controls.ctrl.shape
    sent = Sent(
        *(None if (table := getattr(controls, name)) is None else table.swapaxes(0, 1) for name in Sent._fields)
    )

    of_effects = None
    noise = np.zeros((steps, 1, 1))
    dofs: Array = np.zeros(0, int)
    if plant.effects:
        effects = simulator.started_effects(controls)
        of_effects = {str(name): x for name, x in simulator.values.items()}, effects.passive, effects.state
        dofs = plant.model.jnt_dofadr[plant.effects.joints]
        if random and plant.effects.is_random:
            noise = random.standard_normal((steps, size, len(dofs)))

    with precisely():
        worlds = worlds_of(plant.model, simulator.simulations, dofs)
        data = data_of(worlds, simulator.simulations)
        fields, last_qvel = _program(plant, simulator.dt, tuple(record))(worlds, data, of_effects, sent, noise)
    recorded = {name: np.array(np.swapaxes(field, 0, 1)) for name, field in fields.items()}
    return recorded, simulator.failed | have_diverged(np.asarray(last_qvel))


def _check(plant: Plant, controls: Controls, record: Sequence[str]) -> None:
    if not set(record) <= {*_AT_THE_START, *_FOUND_IN_THE_STEP}:
        raise Unsupported("only MuJoCo computes what is recorded")
    if plant.off_joint or controls.pd_gains or plant.edits:
        raise Unsupported("the robot has rotors, logged gains or a plug-in")
    if plant.effects and (plant.effects.hidden or any(plant.effects.motors["is_opaque"]) or "actuator_force" in record):
        raise Unsupported("an effect changes what is recorded, or needs its motor's last torque")


@functools.lru_cache(maxsize=8)
def _program(plant: Plant, dt: float, record: tuple[str, ...]) -> Callable[..., Any]:
    """Kept, since JAX compiles each new function anew."""

    def run(worlds: Worlds, first: Any, of_effects: Any, sent: Sent, noise: Any) -> tuple[dict[str, Any], Any]:
        state = None
        if wiring := plant.effects:
            values, passive, state = of_effects
            drives = Drives(jnp, wiring, values, dt)
            drives.passive = passive
            taps = Taps(plant, wiring)

        def step(carried: tuple[Any, Any], now: tuple[Sent, Any]) -> tuple[tuple[Any, Any], dict[str, Any]]:
            before, state = carried
            sent, noise = now
            data = before.replace(ctrl=sent.ctrl)
            if wiring:
                inputs = taps.inputs(jnp, sent.ctrl, sent, data.qpos[:, taps.addresses], data.qvel[:, taps.dofs])
                state, outputs = drives.step(state, inputs._replace(noise=noise))
                data = data.replace(qfrc_applied=data.qfrc_applied.at[:, taps.dofs].set(outputs.applied))
                data = worlds.step(data, taps.dofs, {f"dof_{prop}": getattr(outputs, prop) for prop in PASSIVE})
            else:
                data = worlds.step(data)
            return (data, state), {name: getattr(before if name in _AT_THE_START else data, name) for name in record}

        (last, _), fields = jax.lax.scan(step, (first, state), (sent, noise))
        return fields, last.qvel

    return jax.jit(run)
