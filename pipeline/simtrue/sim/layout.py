"""The tables of an `Actuation`, from the model."""

from __future__ import annotations

from collections.abc import Mapping

import mujoco

from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.actuator import affine_law, is_affine
from simtrue.model.catalogue.fields import element_of
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.model.structure import Residual
from simtrue.names import ParameterName
from simtrue.sim.actuation import Layout
from simtrue.sim.drives import PASSIVE, Wiring
from simtrue.sim.effects.chain import Setting
from simtrue.sim.motors import Named, command_settings
from simtrue.sim.off_joint_wiring import wire_off_joint
from simtrue.sim.wiring import wire

_KEYS = (
    *("delay", "lag", "lag_is_exact", "lag_is_late", "least_command", "most_command"),
    *("is_loop", "kp", "kd", "gear", "holding"),
)


def layout_of(
    catalogue: Catalogue,
    highest: Mapping[str, float],
    residuals: Mapping[str, Residual],
    edited: mujoco.MjModel | None = None,
) -> Layout:
    """For the parameters in `highest`, which has the top of each range. `edited` is the model after its plug-ins."""
    source = catalogue.source
    model = source.model
    servos = {i: joint for i in range(model.nactuator) if (joint := source.servo_joint(i)) is not None}
    wiring = wire(catalogue, highest.keys(), residuals, also=[servos[i] for i in source.pd])
    joints = list(dict.fromkeys([*(wiring.joints if wiring else ()), *servos.values()]))

    controls = [(i, place) for i in range(model.nactuator) for place in range(model.actuator_ctrlnum[i])]
    settings: dict[str, list[Setting]] = {key: [] for key in _KEYS}
    defaults: dict[str, float] = {}
    for i, place in controls:
        constants, named = _control_settings(source, i, place)
        for key, column in settings.items():
            column.append(named[key][0] if key in named else constants[key])
        defaults |= dict(named.values())

    known = defaults | dict(highest)
    return Layout(
        controls=[(element_of(model, "actuator", i), place) for i, place in controls],
        settings=settings,
        joints=[element_of(model, "joint", joint) for joint in joints],
        columns=[joints.index(servos[i]) if i in servos else 0 for i, _ in controls],
        wiring=_after_the_lag(wiring, edited or model) if wiring else None,
        defaults=defaults,
        longest_delay=max((known[str(delay)] for delay in settings["delay"]), default=0.0),
        off_joint=wire_off_joint(catalogue, highest.keys()),
    )


def command_per_position(source: Source, i: int) -> float:
    """The command that holds a servo at a position of 1; 0 for any other actuator."""
    if source.servo_joint(i) is None:
        return 0.0
    if i in source.pd:
        return 1.0
    if not is_affine(source.model, i):
        return source.gear(i)
    law = affine_law(source.model, i)
    return source.gear(i) * -law.spring / law.gain if law.gain else 0.0


def _control_settings(source: Source, i: int, place: int) -> tuple[dict[str, float], Named]:
    model = source.model
    constants, named = command_settings(source, i, place)
    holding = command_per_position(source, i) if place == 0 else 0.0  # the position is a servo's first input
    constants |= {"is_loop": float(i in source.pd), "kp": 0.0, "kd": 0.0, "gear": source.gear(i), "holding": holding}
    stated = {"delay": model.actuator_delay[i]}
    if i in source.pd:
        stated["kp"], stated["kd"] = source.pd[i]
    for prop, value in stated.items():
        named[prop] = (str(ParameterName.of("actuator", actuator_name(model, i), prop)), float(value))
    return constants, named


def _after_the_lag(wiring: Wiring, model: mujoco.MjModel) -> Wiring:
    """Its commands come with their lag, and its joints' own values are those of `model`."""
    defaults = dict(wiring.defaults)
    for prop in PASSIVE:
        values = getattr(model, f"dof_{prop}")[model.jnt_dofadr[wiring.joints]]
        defaults.update(zip(map(str, wiring.motors[prop]), values.tolist(), strict=True))
    no_lag: list[Setting] = [0.0] * len(wiring.joints)
    return wiring._replace(motors=wiring.motors | {"lag": no_lag}, defaults=defaults)
