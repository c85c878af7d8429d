"""Backward elimination: what each term removes of the error, and dropping those that later ones made needless."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from simtrue.model.selection import Tried
from simtrue.select.candidates import Terms, without_families
from simtrue.select.families import GAIN
from simtrue.select.fits import LOOSE, THOROUGH, Fit
from simtrue.select.forward import QUIET_GAIN
from simtrue.select.scores import scores_of
from simtrue.solve.comparison import gain_of


def eliminate(fit: Fit, families: Sequence[str], locked: Terms) -> tuple[Fit, dict[str, Tried]]:
    """The fit without those of the `families` that are not worth their penalty, and what was seen of each.

    A term is really left out, unless the score test already shows that it is needed. That is believed only on a
    large robot with an error left. Against mere noise the Jacobian's own error makes every term seem needed.
    """
    candidates = fit.candidates
    is_quiet = not fit.leaves_error
    scores_at = functools.cache(lambda fit: scores_of(fit, [], locked))
    tried = {}
    for family in families:
        term = fit.terms[family]
        rest = without_families(fit.terms, family)
        needed = candidates.penalty(fit.terms) - candidates.penalty(rest)
        is_smooth = not candidates.families[family].is_nonsmooth
        if is_smooth and is_quiet:
            needed = QUIET_GAIN
        elif is_smooth and not candidates.is_small and (share := scores_at(fit).share_removed_by(family)) >= needed:
            tried[family] = Tried(term, True, share)
            continue

        without = fit.refitted(rest, effort=THOROUGH if family == GAIN else LOOSE)  # all else has to follow a gain
        if without is None:
            continue
        gain = gain_of(fit, without)
        if family == GAIN and not is_quiet:  # masses can stand in for it, at values that are unlikely
            needed = fit.penalty - without.penalty
        is_at_zero = not any(fit.values[name] for name in candidates.names(term))
        is_needed = gain.size >= needed or (is_quiet and without.leaves_error)
        tried[family] = Tried(term, is_needed and not is_at_zero, gain.share)
        if not tried[family].kept:
            fit = without
    return fit, tried
