"""Ranking smooth terms by the score test (Rao, 1948), from one Jacobian over all of them.

Near the present fit the cost is a quadratic in every candidate's coordinates. The fitted coordinates f may make up for
a change in new ones e, so they are eliminated by Schur complement:

    Ã = A_ee - A_ef A_ff⁻¹ A_fe,    g̃ = g_e - A_ef A_ff⁻¹ g_f.

Without bounds, setting e free lowers the cost by g̃ᵀ Ã⁻¹ g̃, which is the test's statistic. The best sets of terms are
then cross-validated in the same quadratic, so none of this needs a rollout.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.model.selection import Term
from simtrue.posterior.linalg import TINY, bounded_step, solve
from simtrue.posterior.posterior import Posterior
from simtrue.problem.noise import NoiseModel
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.setup import Setup
from simtrue.select.candidates import Candidates, Terms, without_families
from simtrue.select.families import GAIN
from simtrue.select.fits import Fit, Proposal, changed_family
from simtrue.solve.comparison import LINEAR_REACH, folds_of, window_weights

_SHORTLIST = 8
"""Of the moves that score best, so many are cross-validated."""
_PAIRED = 10
"""The best moves of so many families are also tried in pairs, since some terms help only together."""
_FEW = 3
"""A term that more elements need than this belongs to the design, and so to all."""
_MOST_MOVES = 6
"""The quadratic is of one point, and grows stale as terms are added."""
_LEAST_COST = 0.02
"""Of the present one. The quadratic is not trusted below that."""


@dataclass(frozen=True)
class _Minimum:
    """The quadratic's, with these terms."""

    terms: Terms
    step: Array
    """(column,), from the origin."""
    log_cost: float
    """Cross-validated, and relative to the present fit's cost."""
    penalty: float

    @property
    def score(self) -> float:
        return self.log_cost + self.penalty


def scores_of(fit: Fit, families: Collection[str], locked: Terms) -> Scores:
    """Around a fit. `families` are the smooth ones that may be added. `locked` terms must stay."""
    setup = fit.sample.setup(widest(fit.candidates, fit.terms, families), fit.values, fit.starts)
    return Scores(fit.candidates, fit.terms, setup, fit.even_noise, families, locked)


def widest(candidates: Candidates, terms: Terms, families: Collection[str]) -> Terms:
    """These terms and those families on all their elements, with no value shared."""
    unshared = {name: replace(term, shared=False) for name, term in terms.items()}
    return unshared | {name: candidates.on_all(name) for name in families}


class Scores:
    def __init__(
        self,
        candidates: Candidates,
        terms: Terms,
        setup: Setup,
        noise: NoiseModel | None,
        families: Collection[str],
        locked: Terms,
        weight: float = 1.0,
    ) -> None:
        """The `setup` has the `widest` terms, and its space starts at the present values.

        The penalties are divided by `weight`, for a cost that is mostly noise which no term could remove.
        """
        self._weight = weight
        self._candidates = candidates
        self._families = families
        self._locked = locked
        self._widest = widest(candidates, terms, families)
        self._space = space = setup.space
        self._index = {coordinate.moves[0]: j for j, coordinate in enumerate(space.coordinates)}
        by_window, costs = _quadratic(setup, noise)
        self.cost = float(costs.sum())
        """The present one, in χ²."""

        # At the origin every term that may be dropped has the model's value, so that leaving it out is a step of 0.
        self._origin = space.start.copy()
        self._origin[[self._index[name] for name in self._droppable(terms)]] = 0.0
        to_origin = self._origin - space.start
        self._cost_at_origin = self.cost + float(by_window.block_changes(to_origin).sum())

        selectable = [self._index[name] for term in self._widest.values() for name in candidates.names(term)]
        self._always = np.setdiff1d(np.arange(len(space)), selectable)
        self._columns: dict[tuple[str, ...], int] = {(name,): j for name, j in self._index.items()}
        self._basis = self._with_shared_columns(terms)
        folds = folds_of(setup.experiment, [window.segment.log for window in setup.windows])
        self._posterior = by_window.grouped(folds).within(LINEAR_REACH).shifted(to_origin).along(self._basis)
        self._prior_at_origin = by_window.prior_change(to_origin)
        self._present = self._minimum(terms)

    def singles(self) -> list[Proposal]:
        """Every way to add to one family, by the score test alone, the best first. They start from the present fit."""
        present = self._present
        before = self._log_cost_near(present, present.terms)
        size = len(self._members(present.terms))
        proposals = []
        for terms in self._moves(present.terms):
            if len(self._members(terms)) > size:
                proposals.append(Proposal(terms, share=float(-np.expm1(self._log_cost_near(present, terms) - before))))
        return sorted(proposals, key=lambda proposal: -proposal.share)

    def best_by_family(self) -> dict[str, tuple[Proposal, float]]:
        """For each family, the best way to add to it, and what that gains beyond its penalty."""
        present = self._present
        ranked = self._ranked(present, [proposal.terms for proposal in self.singles()])
        return {family: self._proposal(self._minimum(terms)) for family, terms in _first_of(present, ranked).items()}

    def best_set(self, without: Collection[str] = ()) -> tuple[Proposal, float]:
        """Where one move after another leads while a move or a pair of them is worth it, and the gain as above.

        The families `without` stay as they are. The servos' gain is never dropped here: all else has to follow it,
        which is beyond the quadratic's reach.
        """
        best = self._present
        for _ in range(_MOST_MOVES):
            moves = (terms for terms in self._moves(best.terms) if changed_family(best.terms, terms) not in without)
            ranked = self._ranked(best, (terms for terms in moves if GAIN in terms or GAIN not in best.terms))
            following = self._best_of(ranked, best)
            if following is best:
                following = self._best_of(self._ranked(best, _pairs(best, ranked)), best)
            if following is best:
                break
            best = following
        return self._proposal(best)

    def share_of(self, terms: Terms) -> float:
        """Of the present cross-validated cost, what these terms would remove."""
        return self._proposal(self._minimum(terms))[0].share

    def share_removed_by(self, family: str) -> float:
        """Of the cross-validated cost without one of the present terms."""
        without = self._minimum(without_families(self._present.terms, family))
        return float(-np.expm1(self._present.log_cost - without.log_cost))

    def _proposal(self, minimum: _Minimum) -> tuple[Proposal, float]:
        share = float(-np.expm1(minimum.log_cost - self._present.log_cost))
        net_gain = self._weight * (self._present.score - minimum.score)
        return Proposal(minimum.terms, self._values(minimum.step), share), net_gain

    def _best_of(self, ranked: list[Terms], incumbent: _Minimum) -> _Minimum:
        return min([incumbent, *map(self._minimum, ranked[:_SHORTLIST])], key=lambda minimum: minimum.score)

    def _ranked(self, near: _Minimum, moves: Iterable[Terms]) -> list[Terms]:
        return sorted(moves, key=lambda terms: self._log_cost_near(near, terms) + self._penalty(terms))

    def _penalty(self, terms: Terms, values: Mapping[str, float] = {}) -> float:
        return self._candidates.penalty(terms, values) / self._weight

    def _minimum(self, terms: Terms) -> _Minimum:
        members = self._members(terms)
        posterior = self._posterior.only(members)
        step = np.zeros(self._basis.shape[1])
        step[members] = posterior.newton_step()
        cross_validated = posterior.block_changes(posterior.steps_without_each(step[members])).sum()
        penalty = self._penalty(terms, self._values(step))
        return _Minimum(terms, step, self._log_cost(cross_validated), penalty)

    def _log_cost_near(self, near: _Minimum, terms: Terms) -> float:
        """By the score test, on all the folds together. What the minimum `near` has on a bound stays there."""
        posterior = self._posterior
        members = self._members(terms)
        is_old = np.isin(members, self._members(near.terms))
        old, new = members[is_old], members[~is_old]
        free = old[(near.step[old] > posterior.lower[old]) & (near.step[old] < posterior.upper[old])]

        step = np.zeros(len(near.step))
        step[old] = near.step[old]
        gradient = posterior.gradient + posterior.hessian @ step
        cross = posterior.hessian[np.ix_(free, new)]
        response = solve(posterior.hessian[np.ix_(free, free)], np.column_stack([cross, gradient[free]]))
        information = posterior.hessian[np.ix_(new, new)] - cross.T @ response[:, :-1]
        score = gradient[new] - cross.T @ response[:, -1]
        step[new] = bounded_step(information, score, posterior.lower[new], posterior.upper[new])
        step[free] -= response @ np.append(step[new], 1.0)
        return self._log_cost(posterior.change(step) + self._prior_at_origin)

    def _log_cost(self, change: float) -> float:
        return float(np.log(max((self._cost_at_origin + change) / max(self.cost, TINY), 0.0) + _LEAST_COST))

    def _values(self, step: Array) -> dict[str, float]:
        return self._space.at(self._space.clipped(self._origin + self._basis @ step))

    def _members(self, terms: Terms) -> Array:
        """The columns that are free under these terms."""
        groups = (group for term in terms.values() for group in self._candidates.groups(term))
        return np.array([*self._always, *(self._columns[tuple(group)] for group in groups)], int)

    def _droppable(self, terms: Terms) -> Iterator[str]:
        for name, term in terms.items():
            if not self._candidates.families[name].is_nonsmooth:
                locked = self._candidates.names(self._locked[name]) if name in self._locked else []
                yield from (each for each in self._candidates.names(term) if each not in locked)

    def _with_shared_columns(self, terms: Terms) -> Array:
        """The identity, and a column for each group of like parameters, which moves them by the same amount."""
        columns = list(np.eye(len(self._space)))
        for term in (*self._widest.values(), *terms.values()):
            for group in self._candidates.groups(replace(term, shared=True)):
                if tuple(group) not in self._columns:
                    rows = [self._index[name] for name in group]
                    self._columns[tuple(group)] = len(columns)
                    columns.append(np.zeros(len(self._space)))
                    columns[-1][rows] = self._space.scale[rows[0]] / self._space.scale[rows]
        return np.array(columns).T.reshape(len(self._space), len(columns))

    def _moves(self, terms: Terms) -> Iterator[Terms]:
        """The sets of terms that differ from these in one family."""
        for name, on_all in self._widest.items():
            if name in self._locked and name not in self._families:
                continue
            now = terms.get(name, replace(on_all, elements=()))
            for other in dict.fromkeys(self._alternatives(on_all, now)):
                if other != now:
                    yield terms | {name: other} if other.elements else without_families(terms, name)

    def _alternatives(self, on_all: Term, now: Term) -> Iterator[Term]:
        """On every element, alone or shared; on none; or, while it is on few, on one element more or fewer."""
        family = self._candidates.families[on_all.family]
        shared = replace(on_all, shared=True)
        on_none = replace(on_all, elements=())
        if family.is_global:
            yield from (shared, on_none)
            return
        yield on_all
        if family.is_nonsmooth:
            return
        locked = self._locked[family.name].elements if family.name in self._locked else ()
        if not locked:
            yield on_none
            if family.shares and len(self._candidates.groups(shared)) < len(self._candidates.groups(on_all)):
                yield shared
        if len(now.elements) <= _FEW and not now.shared:
            for element in on_all.elements:
                if element not in locked:
                    toggled = set(now.elements) ^ {element}
                    yield replace(on_all, elements=tuple(each for each in on_all.elements if each in toggled))


def _quadratic(setup: Setup, noise: NoiseModel | None) -> tuple[Posterior, Array]:
    """Around the start of the setup's space, and each window's cost there. The initial states are at their best."""
    space = setup.space
    trial = setup.trial(space.start)
    noise = noise or setup.noise(trial)
    equations = setup.linearize(trial, noise, replace(setup, takes_long_steps=False).steps(space.start))
    complement, response = equations.eliminate_states()
    removed_by_states = np.einsum("ws,ws->w", equations.gradients[:, len(space) :], response[..., -1])
    costs = setup.window_costs(trial, noise) - removed_by_states
    weights = window_weights(setup, costs)
    weighted = SchurComplement(complement.hessians * weights[:, None, None], complement.gradients * weights[:, None])
    return Posterior.around(space, space.start, weighted), costs * weights


def _first_of(near: _Minimum, ranked: list[Terms]) -> dict[str, Terms]:
    """By family, the first move that changes it."""
    first: dict[str, Terms] = {}
    for terms in ranked:
        first.setdefault(changed_family(near.terms, terms), terms)
    return first


def _pairs(near: _Minimum, ranked: list[Terms]) -> Iterator[Terms]:
    best = _first_of(near, ranked)
    for first, second in itertools.combinations(list(best)[:_PAIRED], 2):
        both = without_families(best[first], second)
        yield both | {second: best[second][second]} if second in best[second] else both
