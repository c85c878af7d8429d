"""Which smooth terms to add or to drop, from one Jacobian over all of them.

In the linear model every set of terms can be cross-validated without a rollout. So the search looks two moves ahead,
and finds terms that help only together.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.auto.choices import Choices, Terms
from simtrue.auto.families import FAMILIES
from simtrue.auto.fits import Fit, window_weights
from simtrue.auto.quadratic import Quadratic
from simtrue.model.selection import Term
from simtrue.shooting.normal_equations import SchurComplement
from simtrue.shooting.space import Space

_SHORTLIST = 8
"""Of the moves that are best on all the folds together, so many are cross-validated."""
_PAIRED = 10
"""The best moves of so many families are also tried in pairs."""
_FEW = 3
"""A term that more elements need than this belongs to the design, and so to all."""
_MOST_MOVES = 6
"""The linear model is of one point, and grows stale as terms are added."""
_LEAST_COST = 0.02
"""Of the present one. The linear model is not trusted below that."""


@dataclass(frozen=True)
class Proposal:
    terms: Terms
    values: dict[str, float]
    log_cost: float
    """Cross-validated, and relative to the present fit's cost."""
    price: float

    @property
    def score(self) -> float:
        return self.log_cost + self.price


Linearize = Callable[[Terms], tuple[Space, Quadratic]]
"""Gives the cost around the present values, in a space that has these terms and starts at those values."""


def of_output_error(fit: Fit, terms: Terms) -> tuple[Space, Quadratic]:
    problem = fit.bench.problem(fit.bench.experiment(terms, fit.values), fit.terms, fit.starts)
    space = problem.space
    trial = problem.trial(space.start)
    equations = problem.linearize(trial, fit.even_noise, space.steps(space.start, long=True))
    complement, response = equations.eliminate_states()
    by_states = np.einsum("ws,ws->w", equations.gradients[:, len(space) :], response[..., -1])
    costs = problem.window_costs(trial, fit.even_noise) - by_states
    weights = window_weights(fit.bench, costs)
    weighted = SchurComplement(complement.hessians * weights[:, None, None], complement.gradients * weights[:, None])
    return space, Quadratic.around(space, space.start, weighted, costs * weights, fit.bench.folds)


class LinearModel:
    def __init__(
        self, choices: Choices, terms: Terms, linearize: Linearize, families: Collection[str], locked: Terms
    ) -> None:
        """Around the present `terms`. `families` are the smooth ones that may be added. `locked` terms must stay."""
        self._terms = terms
        self._choices = choices
        self._locked = locked
        self._families = families
        whole = {name: Term(name, choices.elements[name]) for name in families}
        self._widest = {name: replace(term, shared=False) for name, term in terms.items()} | whole
        space, quadratic = linearize(self._widest)
        self._space = space
        self._index = {coordinate.moves[0]: j for j, coordinate in enumerate(space.coordinates)}
        self._cost = max(float(quadratic.costs.sum()), np.finfo(float).tiny)

        # The origin has every term that may be dropped at the model's value, so that leaving it out is a step of 0.
        selectable = [self._index[name] for term in self._widest.values() for name in choices.names(term)]
        optional = [self._index[name] for term in self._optional() for name in choices.names(term)]
        self._origin = space.start.copy()
        self._origin[optional] = 0.0
        self._always = np.setdiff1d(np.arange(len(space)), selectable)
        self._columns: dict[tuple[str, ...], int] = {(name,): j for name, j in self._index.items()}
        self._basis = self._with_shared_columns()
        self._quadratic = quadratic.shifted(self._origin - space.start).along(self._basis)
        self._members_of: dict[Term, list[int]] = {}
        self.present = self.proposal(terms)

    def proposal(self, terms: Terms) -> Proposal:
        members = self._members(terms)
        step, _ = self._quadratic.minimum(members)
        point = np.clip(self._origin + self._basis[:, members] @ step, self._space.lower, self._space.upper)
        values = self._space.at(point)
        price = self._choices.price(terms) + self._choices.implausibility(values)
        return Proposal(terms, values, self._log(self._quadratic.cross_validated(members, step)), price)

    def best_set(self) -> Proposal:
        """Where one move after another leads, for as long as a move or a pair of moves pays."""
        best = self.present
        for _ in range(_MOST_MOVES):
            ranked = self._ranked(self._moves(best.terms))
            step = min(map(self.proposal, ranked[:_SHORTLIST]), key=lambda each: each.score, default=best)
            if step.score >= best.score:
                pairs = self._ranked(self._pairs(best.terms, ranked))
                step = min(map(self.proposal, pairs[:_SHORTLIST]), key=lambda each: each.score, default=best)
            if step.score >= best.score:
                break
            best = step
        return best

    def share_of(self, proposal: Proposal) -> float:
        """Of the present cross-validated cost, the share that it removes."""
        return float(-np.expm1(proposal.log_cost - self.present.log_cost))

    def share_bought(self, family: str) -> float:
        """Of the cost without one of the present terms, the share that it removes."""
        without = self.proposal({name: term for name, term in self._terms.items() if name != family})
        return float(-np.expm1(self.present.log_cost - without.log_cost))

    def best_by_family(self) -> dict[str, Proposal]:
        """For each family, the best single move that adds to it."""
        terms = self._terms
        additions = (move for move in self._moves(terms) if self._members(move).size > self._members(terms).size)
        best: dict[str, Terms] = {}
        for move in self._ranked(additions):
            best.setdefault(_changed(terms, move), move)
        return {family: self.proposal(move) for family, move in best.items()}

    def _optional(self) -> list[Term]:
        """The smooth terms, but for their elements that are locked."""
        optional = []
        for name, term in self._widest.items():
            if not FAMILIES[name].is_abrupt:
                locked = self._locked[name].elements if name in self._locked else ()
                optional.append(replace(term, elements=tuple(each for each in term.elements if each not in locked)))
        return optional

    def _with_shared_columns(self) -> Array:
        """The identity, and a column for each group of like parameters, which moves them by the same amount."""
        columns = list(np.eye(len(self._space)))
        for term in (*self._widest.values(), *self._terms.values()):
            for group in self._choices.groups(replace(term, shared=True)):
                if tuple(group) not in self._columns:
                    rows = [self._index[name] for name in group]
                    self._columns[tuple(group)] = len(columns)
                    columns.append(np.zeros(len(self._space)))
                    columns[-1][rows] = self._space.scale[rows[0]] / self._space.scale[rows]
        return np.array(columns).T

    def _members(self, terms: Terms) -> Array:
        for term in terms.values():
            if term not in self._members_of:
                self._members_of[term] = [self._columns[tuple(group)] for group in self._choices.groups(term)]
        return np.array([*self._always, *(j for term in terms.values() for j in self._members_of[term])], int)

    def _moves(self, terms: Terms) -> Iterator[Terms]:
        for name, widest in self._widest.items():
            if name in self._locked and name not in self._families:
                continue
            for other in dict.fromkeys(self._alternatives(widest, terms.get(name))):
                if other != terms.get(name, replace(widest, elements=())):
                    yield {key: term for key, term in (terms | {name: other}).items() if term.elements}

    def _alternatives(self, widest: Term, now: Term | None) -> Iterator[Term]:
        """On every element, alone or shared; on none; or, while it is on few, on one element more or fewer."""
        family = FAMILIES[widest.family]
        if family.is_global:
            yield from (replace(widest, shared=True), replace(widest, elements=()))
            return
        yield widest
        if family.is_abrupt:
            return
        locked = self._locked[family.name].elements if family.name in self._locked else ()
        shared = replace(widest, shared=True)
        if family.shares and not locked and len(self._choices.groups(shared)) < len(self._choices.groups(widest)):
            yield shared
        if not locked:
            yield replace(widest, elements=())
        present = set(now.elements if now else ())
        if len(present) <= _FEW and not (now and now.shared):
            for toggled in (each for each in widest.elements if each not in locked):
                yield replace(widest, elements=tuple(each for each in widest.elements if each in present ^ {toggled}))

    def _pairs(self, terms: Terms, ranked: list[Terms]) -> Iterator[Terms]:
        best: dict[str, Terms] = {}
        for move in ranked:
            best.setdefault(_changed(terms, move), move)
        for first, second in itertools.combinations(list(best)[:_PAIRED], 2):
            both = {name: term for name, term in best[first].items() if name != second}
            yield both | {name: term for name, term in best[second].items() if name == second}

    def _ranked(self, moves: Iterator[Terms]) -> list[Terms]:
        """The best first, on all the folds together."""

        def score(terms: Terms) -> float:
            return self._log(self._quadratic.minimum(self._members(terms))[1]) + self._choices.price(terms)

        return sorted(moves, key=score)

    def _log(self, cost: float) -> float:
        return float(np.log(max(cost / self._cost, 0.0) + _LEAST_COST))


def _changed(terms: Terms, move: Terms) -> str:
    """The family that a move is of."""
    return next(name for name in terms | move if terms.get(name) != move.get(name))
