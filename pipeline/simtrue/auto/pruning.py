"""After the search: what each term buys, and dropping those that later ones made needless."""

from __future__ import annotations

import functools

from simtrue.auto import plant
from simtrue.auto.choices import Terms, without_families
from simtrue.auto.families import FAMILIES, GAIN, GEARS, SENSOR_DELAY
from simtrue.auto.fits import Fit, gain_of
from simtrue.auto.proposals import LinearModel, of_output_error
from simtrue.model.selection import Tried

QUIET_GAIN = 0.1
"""What a term must gain where the error seems to be noise already, as in the verdict's test for missing parameters."""


class Pruning:
    def __init__(self, fit: Fit, locked: Terms, linear: LinearModel | None) -> None:
        """The `locked` terms stay. `linear` is the model around `fit`, if there is one already."""
        self.fit = fit
        self.shares: dict[str, float] = {}
        """By family: of the squared error without it, the share that it removes."""
        self.dropped: dict[str, Tried] = {}
        self.of_the_integrator: set[str] = set()
        """The families that went because they only imitate it."""
        self._choices = fit.bench.choices
        self._locked = locked
        self._linear = linear

    def run(self) -> None:
        chosen = [family for family in self.fit.terms if family not in self._locked]
        for family in [name for name in chosen if FAMILIES[name].is_abrupt]:
            self._question_abrupt(family)
        is_quiet = not plant.leaves_error(self.fit)
        smooth = [name for name in chosen if not FAMILIES[name].is_abrupt]
        for family in sorted(smooth, key=lambda name: name != GAIN):  # the others may only have followed the gain
            self._question_smooth(family, is_quiet)
        if SENSOR_DELAY in chosen:
            self._drop_integrator_delays()

    def _question_abrupt(self, family: str) -> None:
        without = self.fit.refitted(without_families(self.fit.terms, family))
        if without is None:
            return
        gain = gain_of(self.fit, without)
        self.shares[family] = gain.share
        if family in GEARS and (refined := plant.without_need_of_gear(self.fit, without)):
            self.of_the_integrator.add(family)
            self._drop(family, refined)
        elif gain.size < self.fit.price - without.price or self._is_at_zero(family):
            self._drop(family, without)

    def _is_at_zero(self, family: str) -> bool:
        """A gear with no play can still gain, by the way in which its rotor is integrated."""
        return not any(self.fit.values[name] for name in self._choices.names(self.fit.terms[family]))

    def _question_smooth(self, family: str, is_quiet: bool) -> None:
        """A term that came in with a group must pay its own price; and if only noise is left, stand that test too.

        Against mere noise, the Jacobian's own error makes every term seem needed. So each is then really left out.
        So it is where fits are cheap, since the Jacobian also misses that two terms can stand for each other.
        """
        choices = self._choices
        linearize = functools.partial(of_output_error, self.fit)
        self._linear = self._linear or LinearModel(choices, self.fit.terms, linearize, [], self._locked)
        self.shares[family] = self._linear.share_bought(family)

        rest = without_families(self.fit.terms, family)
        needed = QUIET_GAIN if is_quiet else choices.price(self.fit.terms) - choices.price(rest)
        is_doubtful = is_quiet or choices.fits_are_cheap or self.shares[family] < needed
        if is_doubtful and family not in choices.basic and (without := self.fit.refitted(rest, loose=family != GAIN)):
            gain = gain_of(self.fit, without)
            self.shares[family] = gain.share
            if gain.size < needed and not (is_quiet and plant.leaves_error(without)):
                self._drop(family, without)

    def _drop_integrator_delays(self) -> None:
        """They stay until last, so that no other term takes their place."""
        terms = plant.without_integrator_delays(self.fit)
        if terms != self.fit.terms and (without := self.fit.refitted(terms)):
            self.of_the_integrator.add(SENSOR_DELAY)
            self.fit = without

    def _drop(self, family: str, without: Fit) -> None:
        self.dropped[family] = Tried(self.fit.terms[family], False, self.shares[family])
        self.fit = without
        self._linear = None
