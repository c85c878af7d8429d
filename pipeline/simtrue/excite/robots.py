"""The robots that a signal must be safe on, as parameter values: over a fit's ranges, or else over a broad guess.

Each array has an entry per robot. The first robot is the central one: the identified model, or else the nominal.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.manifest import Manifest
from simtrue.model.catalogue import Catalogue
from simtrue.model.parameters import Resolved
from simtrue.names import ParameterName
from simtrue.sim.effect_kinds import is_effect

VARIANTS = 40
"""Robots beside the central one. Each costs a simulation of the whole signal."""
LIVELIEST = 8
"""The first so many variants of a guess are its corners with the least losses."""
_FLATTENING = 3
"""Widens a fit's Gaussian, which is still cut off at the ranges. Draws then lie at their ends as often as inside."""
_SIGMAS = 2.5
"""How far a `measured` value may be off, in its standard deviations. A fit's ranges end there too."""

_LOSS, _ROTOR, _MASS, _DRIVE = range(4)
_GUESS = {
    "damping": (_LOSS, 1 / 3, 2),
    "frictionloss": (_LOSS, 1 / 3, 2),
    "kd": (_LOSS, 1 / 2, 1),
    "armature": (_ROTOR, 1 / 3, 2),
    "mass": (_MASS, 0.8, 1.25),
    "strength": (_DRIVE, 0.8, 1.25),
    "kp": (_DRIVE, 1 / 2, 2),
    "stiffness": (_DRIVE, 1 / 2, 2),
}
"""By property: its group, and the least and the greatest factor on the model's value.

Models take masses from CAD and torques from a data sheet, while friction and rotor inertia are seldom measured.
Too little of those two is the danger, so the guess reaches further down than up.
"""
_CORNERS = np.array([*itertools.product([0], (0, 1), (0, 1), (0, 1)), (1, 1, 1, 0), (1, 1, 1, 1)], float)
"""(corner, group), with 0 for low and 1 for high. The last two take the most force to move."""
_PATH = np.array([(0, 1, 0, 0), (0, 1, 1, 1), (0, 0, 1, 1), (0, 0, 0, 1)], float)
_PATH_STAGES = (0, 0.5, 0.75, 1)
"""Corners as above, and the share of the way at each. Along this path a joint's natural frequency √(k / m) rises from
its lowest to its highest, with the least losses and nearly the least damping ratio that each frequency allows."""
_BROADEST = (1 / 3, 2)
"""The factors for a value that has `bounds`. These often leave room for a search, far beyond what the user believes."""


def over_ranges(fit: Manifest, central: Mapping[str, float]) -> dict[str, Array]:
    """Draws that keep the fit's correlations. In every other one, what is drawn evenly lies at its nearer end."""
    law = replace(fit.law, factors=_FLATTENING * fit.law.factors)
    draws = law.sample(VARIANTS, np.random.default_rng(0))
    for name in itertools.chain.from_iterable(law.uniform):
        low, high = fit.parameters[name]["range"]
        draws[name][::2] = np.where(draws[name][::2] < (low + high) / 2, low, high)

    robots = {}
    for name, value in central.items():
        if name in draws:
            robots[name] = np.append(fit.parameters[name]["value"], draws[name])
        else:
            robots[name] = np.full(1 + VARIANTS, value)
    return robots


def over_guess(catalogue: Catalogue, listed: Mapping[str, Resolved], central: Mapping[str, float]) -> dict[str, Array]:
    """It varies what `_GUESS` names, whether or not that is to be fitted, and what the settings give a span."""
    robots = {}
    for name, value in central.items():
        if not listed[name].is_moment:  # left out, the moments scale with the mass
            robots[name] = np.full(1 + VARIANTS, value)

    random = np.random.default_rng(0)
    for name in map(ParameterName, catalogue.entries | robots):
        value = central[name] if name in central else catalogue.entries[name].about.nominal
        if span := _span(catalogue, name, value, listed.get(name)):
            robots[name] = np.append(value, _spread(name, *span, name.sibling("kp") in catalogue.entries, random))
    return robots


def _span(
    catalogue: Catalogue, name: ParameterName, value: float, listed: Resolved | None
) -> tuple[float, float] | None:
    """The least and the greatest value to expect. None if it is not varied."""
    if listed is None:
        return _guessed_span(catalogue, name, value)
    entry = listed.entry
    if entry.measured is not None and entry.sigma is not None:
        reach = _SIGMAS * entry.sigma
        low, high = np.clip([value - reach, value + reach], *listed.about.limits)
        return low, high
    if not entry.fitted:
        return entry.span
    is_magnitude = listed.about.limits[0] >= 0 or name.is_custom
    if not listed.stated_bounds or not is_magnitude or is_effect(catalogue, name):
        return _guessed_span(catalogue, name, value)
    low, high = listed.bounds
    if value > 0:
        least, greatest = _BROADEST
        return max(low, least * value), min(high, greatest * value)
    return low, high


def _guessed_span(catalogue: Catalogue, name: ParameterName, value: float) -> tuple[float, float] | None:
    entry = catalogue.entries.get(name)
    if entry is None or name.prop not in _GUESS or is_effect(catalogue, name) or not value > 0:
        return None
    is_under_pd = name.kind == "actuator" and entry.id in catalogue.source.pd
    if name.prop in ("kp", "kd") and is_under_pd:
        return None  # the user sets these gains
    if name.prop == "strength" and name.sibling("kp") in catalogue.entries and not is_under_pd:
        return None  # the span of its kp includes this
    _, least, greatest = _GUESS[name.prop]
    return least * value, greatest * value


def _spread(name: ParameterName, low: float, high: float, is_servo: bool, random: np.random.Generator) -> Array:
    """(variant,): the corners, and then even steps along `_PATH`, which find the resonances between the corners."""
    count = VARIANTS - len(_CORNERS)
    steps = (np.arange(count) + 0.5) / count
    if name.prop not in _GUESS:
        shares = np.append(random.permutation(_CORNERS[:, _DRIVE]), random.permutation(steps))
    elif name.prop == "strength" and not is_servo:  # this raises a resonance without moving it
        shares = np.append(_CORNERS[:, _DRIVE], np.ones(count))
    else:
        group, _, _ = _GUESS[name.prop]
        shares = np.append(_CORNERS[:, group], np.interp(steps, _PATH_STAGES, _PATH[:, group]))
    if low > 0:
        return np.asarray(low * (high / low) ** shares)
    return np.asarray(low + (high - low) * shares)
