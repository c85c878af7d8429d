"""Units that logs may declare, with their size in SI."""

import math

TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_ANGLES = {"rad": 1.0, "mrad": 1e-3, "deg": math.pi / 180, "rev": 2 * math.pi}
_LENGTHS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
_FORCES = {"N": 1.0, "mN": 1e-3, "kN": 1e3}
_TORQUES = {"N m": 1.0, "Nm": 1.0, "mNm": 1e-3}
_ELECTRICAL = {"V": 1.0, "mV": 1e-3, "A": 1.0, "mA": 1e-3}
_STANDARD_GRAVITY = 9.80665


def _with_rates(units: dict[str, float]) -> dict[str, float]:
    """Each unit, and those of its velocity and its acceleration."""
    return {name + per_time: size for name, size in units.items() for per_time in ("", "/s", "/s^2")}


SIGNAL_UNITS = {
    **_with_rates(_ANGLES),
    **_with_rates(_LENGTHS),
    "rpm": 2 * math.pi / 60,
    "g": _STANDARD_GRAVITY,
    **_FORCES,
    **_TORQUES,
    **_ELECTRICAL,
}
