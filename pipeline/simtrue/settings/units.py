"""Units that logs may declare, with their size in SI."""

import math

TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_ANGLES = {"rad": 1.0, "mrad": 1e-3, "deg": math.pi / 180, "rev": 2 * math.pi}
_LENGTHS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
SIGNAL_UNITS = {
    **{name + rate: size for name, size in (_ANGLES | _LENGTHS).items() for rate in ("", "/s", "/s^2")},
    "rpm": 2 * math.pi / 60,
    "g": 9.80665,
    **{"N": 1.0, "mN": 1e-3, "kN": 1e3, "N m": 1.0, "Nm": 1.0, "mNm": 1e-3},
    **{"V": 1.0, "mV": 1e-3, "A": 1.0, "mA": 1e-3},
}
