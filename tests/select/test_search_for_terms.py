"""The parts of the search for terms, on a simulated pendulum whose model lacks a known term."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import rigs
from rigs import pendulum, pendulum_log
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of
from simtrue.select.backward import eliminate
from simtrue.select.candidates import Candidates
from simtrue.select.fits import THOROUGH, Proposal, Sample
from simtrue.select.forward import LEVEL, ForwardSelection, challenge
from simtrue.select.scores import scores_of
from simtrue.solve.comparison import Gain, gain_of
from simtrue.solve.window_lengths import fit_windows

SPRING = "joint.stiffness"
FRICTION = "joint.frictionloss"
OFFSET = "actuator.offset"
NAMES = ("joint.hinge.stiffness", "joint.hinge.frictionloss", "actuator.drive.offset", "joint.hinge.range_high")


def basic_fit(folder, truth, seed=0):
    return fit_of(rigs.job(folder, pendulum_log(truth, seed=seed), holdout=0))


def fit_of(job):
    """Of the armature and the damping."""
    experiment = experiment_of(job, align(job))
    candidates = Candidates(experiment, {name: experiment.catalogue.entries[name].about for name in NAMES})
    return Sample(candidates, experiment, fit_windows(experiment, 0.5)).fit({}, {}, effort=THOROUGH)


def with_terms(fit, *families):
    return {family: fit.candidates.on_all(family) for family in families}


@pytest.fixture(scope="module")
def lacks_a_spring(tmp_path_factory):
    return basic_fit(tmp_path_factory.mktemp("spring"), pendulum(0.03, 0.17, joint='stiffness="0.3"'))


def test_the_score_test_ranks_the_true_term_first_and_foretells_its_value(lacks_a_spring):
    scores = scores_of(lacks_a_spring, lacks_a_spring.candidates.smooth, locked={})
    assert list(scores.singles()[0].terms) == [SPRING]
    proposal, _ = scores.best_by_family()[SPRING]
    assert proposal.values["joint.hinge.stiffness"] == approx(0.3, rel=0.1)


def test_a_challenge_is_won_by_the_true_term(lacks_a_spring):
    proposals = [Proposal(with_terms(lacks_a_spring, family)) for family in (OFFSET, SPRING, FRICTION)]
    winner, *_ = challenge(lacks_a_spring, proposals)
    assert list(winner.fit.terms) == [SPRING]
    assert winner.is_accepted()
    assert not winner.fit.leaves_error


def test_a_gain_does_not_shrink_with_the_time_at_rest(tmp_path):
    moving = pendulum_log(pendulum(0.03, 0.17, joint='stiffness="0.3"'))
    resting = rigs.table(dict.fromkeys(["ctrl.drive", "qpos.hinge", "qvel.hinge"], np.zeros(2 * len(moving))))
    gains = []
    for name, logs in {"short": {"a": moving}, "long": {"a": moving, "b": resting}}.items():
        fit = fit_of(rigs.job(tmp_path / name, logs, holdout=0))
        gains.append(gain_of(fit.refitted(with_terms(fit, SPRING), effort=THOROUGH), fit).size)
    assert gains[1] == approx(gains[0], rel=0.2)


def test_forward_selection_takes_the_true_term_and_then_stops(lacks_a_spring):
    forward = ForwardSelection(lacks_a_spring.candidates.elements, locked={})
    fit = forward.step(lacks_a_spring)[0].fit
    assert list(fit.terms) == [SPRING]
    assert fit.values["joint.hinge.stiffness"] == approx(0.3, rel=0.02)
    assert forward.step(fit) == []


def test_it_finds_a_stop_to_which_no_gradient_leads(tmp_path):
    stop = 'range="-180 9" solreflimit="0.004 1" solimplimit="0.99 0.99 0.001"'
    fit = basic_fit(tmp_path, pendulum(0.03, 0.17, joint=stop))
    chosen = ForwardSelection(fit.candidates.elements, locked={}, sweeps=1).step(fit)[0].fit
    assert chosen.values["joint.hinge.range_high"] == approx(np.radians(9), abs=0.005)


@pytest.mark.parametrize("seed", range(4))
def test_it_adds_nothing_to_a_right_model(tmp_path, seed):
    fit = basic_fit(tmp_path, pendulum(0.03, 0.17), seed)
    assert ForwardSelection(fit.candidates.elements, locked={}, sweeps=1).step(fit) == []


def test_backward_elimination_drops_only_what_is_not_needed(lacks_a_spring):
    terms = with_terms(lacks_a_spring, OFFSET, SPRING, FRICTION)
    fit, tried = eliminate(lacks_a_spring.refitted(terms, effort=THOROUGH), list(terms), locked={})
    assert list(fit.terms) == [SPRING]
    assert tried[SPRING].share > 0.9


def test_a_gain_is_the_opposite_loss(lacks_a_spring):
    better = lacks_a_spring.refitted(with_terms(lacks_a_spring, SPRING))
    assert gain_of(better, lacks_a_spring).size == approx(-gain_of(lacks_a_spring, better).size)
    assert gain_of(better, replace(better)).size == 0


def test_equal_fits_pass_the_paired_test_as_often_as_its_level_says():
    falls = np.random.default_rng(0).normal(size=(8000, 12))
    passed = [Gain(each.mean(), each).is_significant(LEVEL) for each in falls]
    assert np.mean(passed) == approx(LEVEL, rel=0.2)
