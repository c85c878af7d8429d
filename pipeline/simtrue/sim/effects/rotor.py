"""A rotor's thrust law, and the reaction of its inertia. With u the lagged command, and U the full one:

    x = (u / U) (V / nominal_voltage)^supply_exponent
    command = U x^exponent
    reaction = rotor_inertia dω/dt,    ω = x^(exponent / 2).

Thrust goes as the square of a rotor's speed, so ω is that speed over the speed at full command. `rotor_inertia` is
therefore the rotor's angular momentum at full command, and no log need have its speed. Powers keep the sign of x.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import TINY, Effect, Parameters, Quantity, Signals, Tensor

_SPIN_DOWN_TIME = 0.1
"""Seconds: a small rotor's angular momentum over its drag torque."""


class Rotor(Effect):
    """Its state is ω of the step before, at the nominal voltage. It leaves the reaction in `load`."""

    kind = "actuator"
    needs_rotor = True
    order = 25
    facts = ("full_command", "nominal_voltage")
    parameters: ClassVar = {
        "exponent": Quantity("", 1.0, lambda _: 1.0, nominal=1, bounds=(0.25, 4.0)),
        "supply_exponent": Quantity("", 0.0, lambda _: 1.0, bounds=(0.0, 4.0)),
        "nominal_voltage": Quantity("V", 0.0, lambda rotor: rotor.voltage, nominal=1, needs=("supply_exponent",)),
        "rotor_inertia": Quantity("N m s", 0.0, lambda rotor: _SPIN_DOWN_TIME * rotor.torque),
    }

    def prepare(self, xp: Any, p: Parameters, dt: float) -> Parameters:
        per_volt = 1 / (p["nominal_voltage"] + TINY)
        return {**p, "per_volt": per_volt, "half_exponent": p["exponent"] / 2, "per_change": p["rotor_inertia"] / dt}

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> Tensor:
        return self._speed(xp, p, signals.command / p["full_command"])

    def step(self, xp: Any, p: Parameters, state: Tensor, signals: Signals, dt: float) -> tuple[Tensor, Signals]:
        sag = xp.where(signals.voltage > 0, signals.voltage * p["per_volt"], 1.0)
        supply = sag ** (p["supply_exponent"] * p["half_exponent"])
        at_nominal = self._speed(xp, p, signals.command / p["full_command"])
        speed = supply * at_nominal
        reaction = p["per_change"] * supply * (at_nominal - state)  # so the noise of a logged voltage turns nothing
        return at_nominal, signals._replace(command=p["full_command"] * speed * xp.abs(speed), load=reaction)

    @staticmethod
    def _speed(xp: Any, p: Parameters, throttle: Tensor) -> Tensor:
        return xp.sign(throttle) * xp.abs(throttle) ** p["half_exponent"]
