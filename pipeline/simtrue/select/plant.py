"""Telling the simulator's error from the model's, so that no term is chosen to make up for a timestep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from simtrue.names import ParameterName
from simtrue.problem.holding import longest_hold
from simtrue.problem.setup import setup_of
from simtrue.problem.windows import spanning
from simtrue.select.candidates import without_families
from simtrue.select.families import GEARS, INTEGRAL, SENSOR_DELAY
from simtrue.select.fits import Fit
from simtrue.solve import sticking
from simtrue.solve.comparison import TOO_COARSE, gain_of
from simtrue.solve.damped_step import Damping, plan_step
from simtrue.solve.sample import FEWEST_WINDOWS, SECONDS, SHORTEST_WINDOW
from simtrue.solve.window_lengths import fit_windows

_CLEARLY_LONGER = 1.5
"""Windows are cut a little shorter than their length, and each length is at least twice the last."""
_HELD_ERROR = 0.1
"""Of the residuals. It is a hundredth of the cost, and nearly the same for the fits that are compared."""
_HOPELESS = 1.2
"""Another plant is not fitted if it would still cost this many times as much after a step on the present Jacobian."""


def with_better_friction(fit: Fit) -> Fit:
    """Let dry friction stick or creep, whichever follows the data better. On a refined plant it always sticks."""
    if fit.sample.is_refined or not sticking.is_open(fit.setup.experiment):
        return fit
    other = sticking.better_the_other_way(fit.setup, fit.trial, fit)
    if other is None:
        return fit
    experiment = fit.sample.experiment.rebuilt(structure=other.setup.experiment.structure)
    return Fit(other.setup, other.solution, replace(fit.sample, experiment=experiment), fit.terms)


def on_fine_enough_plant(fit: Fit) -> Fit:
    """The refined plant takes over where it removes much of the error, or all that was left."""
    if not _can_be_refined(fit) or not _refining_may_help(fit):
        return fit
    other = fit.on(fit.sample.refined())
    return other if other and (gain_of(other, fit).share > TOO_COARSE or not other.leaves_error) else fit


def with_longest_hold(fit: Fit) -> Fit:
    """On rollouts that are as cheap as its error allows. A term that removes most of the error may end that."""
    experiment = fit.setup.experiment
    exact = fit.setup.on(experiment.holding(0.0))
    hold, _ = longest_hold(exact, exact.trial(fit.trial.point, fit.trial.offsets), _HELD_ERROR)
    if hold == experiment.plants.hold:
        return fit
    return fit.on(replace(fit.sample, experiment=fit.sample.experiment.holding(hold))) or fit


def where_error_shows(fit: Fit, lengths: Sequence[float]) -> Fit:
    """In short windows the initial states can absorb all of a model's error. The next of these lengths shows it."""
    present = max(window.duration for window in fit.sample.windows)
    longer = [length for length in lengths if length > _CLEARLY_LONGER * present]
    if fit.sample.stable or not longer or fit.leaves_error:
        return fit
    windows = fit_windows(fit.sample.experiment, longer[0])
    other = replace(fit.sample, windows=windows).fit(fit.terms, fit.values)
    return other if other and other.leaves_error else fit


def may_absorb(before: Fit, after: Fit) -> bool:
    """A gear gives each window more initial states, and in a short window those absorb any smooth error."""
    adds_gear = any(after.terms.get(gear) != before.terms.get(gear) for gear in GEARS if gear in after.terms)
    is_short = max(window.duration for window in before.sample.windows) < SHORTEST_WINDOW
    return adds_gear and is_short and not before.sample.stable


def with_integrals_of_the_past(before: Fit, after: Fit) -> Fit:
    """`after`, with the state of a new integral simulated from the commands before each window, and not fitted.

    A fitted one is a free torque in each window, which takes up some error of any cause. A real integral needs none.
    """
    if INTEGRAL not in after.terms or after.terms[INTEGRAL] == before.terms.get(INTEGRAL):
        return after
    own, point = after.setup, after.trial.point
    motions = after.starts[:, : own.predictor.motion_size]
    setup = setup_of(own.experiment, own.windows, point, motions, own.memory, own.stride)
    return replace(after, setup=setup, solution=replace(after.solution, trial=setup.trial(point)))


def on_longer_windows(before: Fit, after: Fit) -> tuple[Fit, Fit] | None:
    """None if either diverges there."""
    windows = spanning(fit_windows(before.sample.experiment, SHORTEST_WINDOW), SECONDS, FEWEST_WINDOWS)
    longer = replace(before.sample, windows=windows)
    without = longer.fit(before.terms, before.values)
    with_more = longer.fit(after.terms, after.values)
    return (without, with_more) if without and with_more else None


def without_imitations(fit: Fit, chosen: Sequence[str]) -> Fit:
    """Without those of the `chosen` families that only imitate the integrator."""
    for gear in (family for family in chosen if family in GEARS):
        if _can_be_refined(fit) and not fit.leaves_error:  # a stiff gear does what the timestep does
            rigid = fit.sample.refined().fit(without_families(fit.terms, gear), fit.values, fit.starts)
            fit = rigid if rigid and not rigid.leaves_error else fit
    return _without_short_delays(fit) if SENSOR_DELAY in chosen else fit


def late_channels(fit: Fit) -> tuple[str, ...]:
    """Those whose fitted delay is a timestep or more. MuJoCo's positions lead its velocities by half of one.

    What all channels have in common is the same as a delay of the commands, and does not count if that is fitted.
    """
    base = fit.candidates.base
    term = fit.terms[SENSOR_DELAY]
    delays = np.array([fit.values[name] for name in fit.candidates.names(term)])
    has_command_delay = any(ParameterName(name).is_a("actuator", "delay") for name in fit.values)
    if has_command_delay and set(term.elements) >= set(base.aligned.signals):
        delays -= max(delays.min(), 0)
    return tuple(compress(term.elements, np.abs(delays) >= base.plant.dt))


def _without_short_delays(fit: Fit) -> Fit:
    term = fit.terms[SENSOR_DELAY]
    late = late_channels(fit)
    if late == term.elements:
        return fit
    terms = without_families(fit.terms, SENSOR_DELAY)
    if late:
        terms[SENSOR_DELAY] = replace(term, elements=late)
    return fit.refitted(terms) or fit


def _refining_may_help(fit: Fit) -> bool:
    """By one step on the present Jacobian. That says nothing where an equality turns rigid, and its states go."""
    refined = fit.setup.on(fit.setup.experiment.refined())
    if not sticking.could_matter(refined, fit.trial):
        return False
    if refined.experiment.plant.model.neq:
        return True
    trial = refined.trial(fit.trial.point, fit.trial.offsets)
    noise = fit.noise.without_outliers()
    equations = fit.setup.linearize(trial, noise, jacobian_at=fit.trial)
    reduction = plan_step(refined.space, trial, equations, Damping.none(len(refined.windows))).predicted_reduction
    return bool(refined.window_costs(trial, noise).sum() - reduction <= _HOPELESS * fit.costs(noise).sum())


def _can_be_refined(fit: Fit) -> bool:
    experiment = fit.sample.experiment
    is_stepped = not experiment.aligned.is_balance and not experiment.structure.span
    return is_stepped and not fit.sample.is_refined and experiment.substeps > 1
