"""The attributes of `pid` and `dcmotor` actuators, and where MuJoCo keeps each."""

from __future__ import annotations

from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.arrays import Values
from simtrue.model.catalogue.base import Fields, Property, non_negative, positive, signed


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
    tables = {int(mujoco.mjtGain.mjGAIN_PID): _PID, int(mujoco.mjtGain.mjGAIN_DCMOTOR): _DCMOTOR}
    table = tables.get(int(model.actuator_gaintype[i]), {})
    return {name: slot for name, slot in table.items() if table[slot.needs or name].read(model, i) > 0}


def can_scale(model: mujoco.MjModel, i: int) -> bool:
    """Only a `pid` without feedforward has a force that is proportional to attributes of its own."""
    feedforward = model.actuator_ctrlspec[i] & int(mujoco.mjtCtrlInput.mjINPUT_FF)
    return bool(model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_PID and not feedforward)


def properties(model: mujoco.MjModel, i: int, force_unit: str, length_unit: str, force: float) -> dict[str, Property]:
    slots, found = _slots(model, i), {}
    for name, slot in slots.items():
        unit, value = slot.unit.replace("F", force_unit).replace("L", length_unit), slot.read(model, i)
        if name == "cogging_phase":
            found[name] = signed(unit, value, 1.0)
        elif slot.needs:
            found[name] = non_negative(unit, value, force / 50)
        else:
            found[name] = positive(unit, value * (slots["resistance"].read(model, i) if name == "inductance" else 1))
    return found


def write(fields: Fields, model: mujoco.MjModel, i: int, given: Values) -> None:
    slots = _slots(model, i)
    values = {name: given.get(name, np.array([slot.read(model, i)])) for name, slot in slots.items()}
    if "inductance" in slots:
        henries = given.get("inductance", slots["inductance"].read(model, i) * slots["resistance"].read(model, i))
        values["inductance"] = henries / values["resistance"]
    for name, slot in slots.items():
        strength = given.get("strength", 1.0) if name in ("kp", "kd", "ki") else 1.0
        fields(f"actuator_{slot.field}")[:, i, slot.index] = slot.sign * strength * values[name]
