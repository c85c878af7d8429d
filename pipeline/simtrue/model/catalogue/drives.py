"""The attributes of `pid` and `dcmotor` actuators, and where MuJoCo keeps each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import mujoco

from simtrue.arrays import Values
from simtrue.model.catalogue.actuator_laws import ForceLimits, write_force_limits
from simtrue.model.catalogue.base import Property, gain, non_negative, positive, signed, spelt_out
from simtrue.model.catalogue.writing import Element, Target, Writer

_FORCE_TO_GAIN = 50
"""An attribute that may be 0 is typically the actuator's force over this."""
_SETTINGS = ("kp", "ki", "imax", "slewmax")
"""Those of the controller. The others are physical."""


@dataclass(frozen=True)
class Slot:
    field: str
    index: int
    unit: str
    """F stands for the actuator's unit of force, and L for its unit of length."""
    sign: float = 1.0
    needs: str | None = None
    """The attribute that switches its effect on, by default itself. Switching one on would add a state."""

    def read(self, model: mujoco.MjModel, i: int) -> float:
        return self.sign * float(getattr(model, f"actuator_{self.field}")[i, self.index])


_PID = {
    "kp": Slot("biasprm", 1, "F/L", -1.0),
    "kd": Slot("biasprm", 2, "F s/L", -1.0, needs="kp"),
    "ki": Slot("gainprm", 0, "F/(L s)"),
    "imax": Slot("dynprm", 0, "L s"),
    "slewmax": Slot("dynprm", 1, "L/s"),
}
_DCMOTOR = {
    "resistance": Slot("gainprm", 0, "ohm"),
    "motorconst": Slot("gainprm", 1, "F/A"),
    "inductance": Slot("dynprm", 0, "H"),  # kept as the time constant, inductance / resistance
    "kp": Slot("gainprm", 4, "F/L"),
    "ki": Slot("gainprm", 5, "F/(L s)"),
    "kd": Slot("gainprm", 6, "F s/L", needs="kp"),
    "vmax": Slot("gainprm", 7, "V"),
    "slewmax": Slot("dynprm", 7, "L/s"),
    "imax": Slot("dynprm", 8, "L s"),
    "thermal_resistance": Slot("dynprm", 2, "K/W"),
    "thermal_capacitance": Slot("dynprm", 3, "J/K"),
    "cogging": Slot("biasprm", 0, "F", needs="cogging_poles"),
    "cogging_poles": Slot("biasprm", 1, ""),
    "cogging_phase": Slot("biasprm", 2, "rad", needs="cogging_poles"),
    "lugre_stiffness": Slot("dynprm", 5, "F/L"),
    "lugre_damping": Slot("dynprm", 6, "F s/L", needs="lugre_stiffness"),
    "lugre_coulomb": Slot("biasprm", 3, "F"),
    "lugre_static": Slot("biasprm", 4, "F"),
    "lugre_stribeck": Slot("biasprm", 5, "L/s"),
}
NAMES = {*_PID, *_DCMOTOR}


def _slots(model: mujoco.MjModel, i: int) -> dict[str, Slot]:
    """Those of the actuator's attributes whose effect is switched on."""
    tables = {int(mujoco.mjtGain.mjGAIN_PID): _PID, int(mujoco.mjtGain.mjGAIN_DCMOTOR): _DCMOTOR}
    table = tables.get(int(model.actuator_gaintype[i]), {})
    return {name: slot for name, slot in table.items() if table[slot.needs or name].read(model, i) > 0}


def can_scale(model: mujoco.MjModel, i: int) -> bool:
    """Only a `pid` without feedforward has a force that is proportional to attributes of its own."""
    feedforward = model.actuator_ctrlspec[i] & int(mujoco.mjtCtrlInput.mjINPUT_FF)
    return bool(model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_PID and not feedforward)


def properties(model: mujoco.MjModel, i: int, linear: bool, force: float) -> dict[str, Property]:
    slots = _slots(model, i)
    nominal = _nominal_values(model, i)
    properties = {}
    for name, slot in slots.items():
        unit = spelt_out(slot.unit, linear)
        if name == "cogging_phase":
            properties[name] = signed(unit, nominal[name], 1.0)
        elif slot.needs:
            properties[name] = non_negative(unit, nominal[name], force / _FORCE_TO_GAIN)
        elif name in _SETTINGS:
            properties[name] = gain(unit, nominal[name])
        else:
            properties[name] = positive(unit, nominal[name])
    return properties


def _nominal_values(model: mujoco.MjModel, i: int) -> dict[str, float]:
    nominal = {name: slot.read(model, i) for name, slot in _slots(model, i).items()}
    if "inductance" in nominal:
        nominal["inductance"] *= nominal["resistance"]
    return nominal


def writer(model: mujoco.MjModel, actuator: Element, limits: ForceLimits) -> Writer:
    slots = _slots(model, actuator.id)
    places = {name: (f"actuator_{slot.field}", slot.index, slot.sign) for name, slot in slots.items()}
    nominal = _nominal_values(model, actuator.id)
    return Writer(write_drive, {"actuator": actuator, "places": places, "nominal": nominal, "limits": limits})


def write_drive(
    target: Target,
    given: Values,
    actuator: Element,
    places: dict[str, tuple[str, int, float]],
    nominal: dict[str, float],
    limits: ForceLimits,
) -> None:
    """`places` gives each attribute's field, index and sign."""
    if not set(given) - {"delay"}:
        return
    values: dict[str, Any] = {**nominal, **given}
    if "inductance" in places:
        values["inductance"] = values["inductance"] / values["resistance"]
    for name, (field, index, sign) in places.items():
        strength = given.get("strength", 1.0) if name in ("kp", "kd", "ki") else 1.0
        target.set(field, actuator, (0, index), sign * strength * values[name])
    write_force_limits(target, given, actuator, limits)
