"""The parts of a robot in which a log could not have shown a change, because it holds too little information."""

from __future__ import annotations

from collections.abc import Set

from simtrue.names import ParameterName

_ANY_FITTED = "any fitted parameter"


def untested_parts(expected: Set[str], shown: Set[str], estimated: Set[str]) -> list[str]:
    """The joints and actuators of which the fit's data showed some parameter, and the log shows none.

    `expected` and `shown` are the parameters that the two show. A robot may have no such part, as a tossed cube has
    none, so the log must also show something of what was `estimated`.
    """
    untested = [part for part, names in _parts(expected).items() if not names & shown]
    if not untested and not shown & (estimated or expected):
        return [_ANY_FITTED]
    return untested


def resting_joints(tried: Set[str], shown: Set[str]) -> set[str]:
    """The joints whose friction was tried and does not show."""
    resting = {name.element for name in map(ParameterName, tried) if _is_friction(name)}
    return resting - {name.element for name in map(ParameterName, shown) if _is_friction(name)}


def _parts(names: Set[str]) -> dict[str, set[str]]:
    """By joint or actuator, the parameters that test it. An encoder's bias does not: it shows at a standstill too."""
    parts: dict[str, set[str]] = {}
    for name in map(ParameterName, sorted(names)):
        if _is_friction(name) or name.is_a("actuator", "strength", "delay"):
            parts.setdefault(f"{name.kind} {name.element}", set()).add(name)
    return parts


def _is_friction(name: ParameterName) -> bool:
    return name.is_a("joint", "frictionloss", "damping")
