"""The search for parameters that should have been fitted."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import rigs
from rigs import BASIC, SERVO, failed, fit, found, pendulum, pendulum_log
from simtrue import InputError
from simtrue.identify.stage import identify
from simtrue.intervals.missing import diagnose
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of


@pytest.mark.parametrize(
    ("log", "model", "name"),
    [
        (pendulum_log(pendulum(0.03, 0.17, 0.1)), pendulum(), "joint.hinge.frictionloss"),
        (
            pendulum_log(pendulum(actuator=SERVO), size=0.5, sent=lambda c: np.roll(c, 8)),
            pendulum(actuator=SERVO),
            "actuator.drive.delay",
        ),
    ],
)
def test_a_missing_parameter_rejects_the_fit_and_gives_the_line_to_add(tmp_path, log, model, name):
    manifest = fit(tmp_path, log, model, BASIC | {"body.arm.mass": {}})
    assert "nothing_missing" in failed(manifest)
    assert f"`{name}: {{}}`" in found(manifest, "missing_parameter")[0]["message"]
    assert {entry["range"] for entry in manifest.parameters.values()} == {None}
    with pytest.raises(InputError, match="rejected"):
        manifest.sample(1)


def test_a_search_that_diverges_says_that_nothing_was_tested(tmp_path):
    """Friction is missing. Only the search starts from the fit's initial states, so only it diverges."""
    job = rigs.job(tmp_path, pendulum_log(pendulum(0.03, 0.17, 0.1), seconds=5))
    aligned = align(job)
    estimate = identify(job, aligned)
    experiment = experiment_of(job, aligned)

    assert diagnose(experiment, estimate, True, False).suspects[0].parameter == "joint.hinge.frictionloss"
    diverging = diagnose(experiment, replace(estimate, starts=estimate.starts + 1e12), True, False)
    assert not diverging.suspects
    assert "diverged" in diverging.why_untested


def short_pendulum(*values):
    return pendulum(*values).replace('timestep="0.002"', 'timestep="0.005"').replace("0 0 -0.3", "0 0 -0.15")


def pushed_log(torque, seed, dt=0.005):
    """The model is right, but for a random torque of this RMS that is low-passed at 5 Hz."""
    commands = rigs.tones(5, size=1.5, seed=seed, dt=dt)
    keep = np.exp(-2 * np.pi * 5 * dt)
    pushes = lfilter([np.sqrt(1 - keep**2)], [1, -keep], np.random.default_rng(seed).normal(size=len(commands)))
    run = rigs.simulate(short_pendulum(0.04, 0.15, 0.05, 1.2), commands + torque * pushes[:, None])
    columns = {
        "ctrl.drive": commands[:, 0],
        "qpos.hinge": rigs.noisy(run["qpos"][:, 0], 1e-3, seed),
        "qvel.hinge": rigs.noisy(run["qvel"][:, 0], 2e-2, seed + 50),
    }
    return rigs.table(columns, dt)


@pytest.mark.parametrize(
    ("torque", "seed"),
    [
        pytest.param(0.05, 0, id="quadratic damping is lucky"),
        pytest.param(0.05, 7, id="a tilt is lucky"),
        pytest.param(0.15, 17, id="a gear's states absorb all of it in short windows"),
    ],
)
def test_a_random_torque_is_unexplained_and_no_effect_is_blamed(tmp_path, torque, seed):
    logs = {"a": pushed_log(torque, 2 * seed), "b": pushed_log(torque, 2 * seed + 1)}
    truth = {
        "joint.hinge.armature": 0.04,
        "joint.hinge.damping": 0.15,
        "joint.hinge.frictionloss": 0.05,
        "body.arm.mass": 1.2,
    }
    priors = {name: {"prior": {"mean": value, "sigma": 0.1 * value}} for name, value in truth.items()}
    manifest = fit(tmp_path, logs, short_pendulum(0.03, 0.2, 0.03), priors, holdout=0.3)
    assert found(manifest, "unexplained_error") or found(manifest, "effective_values")
    assert not found(manifest, "missing_parameter")
