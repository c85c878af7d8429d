"""Each kind of parameter moves the same in the batch, in the exported XML, and in a model written by hand."""

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rigs
from catalogue_cases import BASE, CASES, TEMPLATE
from simtrue import InputError, inertia
from simtrue.logs.align import align
from simtrue.model.bundle import load_bundle
from simtrue.model.channels import channels_of
from simtrue.model.export import export
from simtrue.problem.experiment import experiment_of
from simtrue.problem.packs import packed, simulate
from simtrue.problem.windows import whole
from simtrue.settings import Rig


def three_ways(folder, source, values, by_hand, entries=None):
    truth = mujoco.MjModel.from_xml_string(TEMPLATE.format(**BASE | source | by_hand))
    commands = rigs.tones(1.5, truth.nu) * np.clip(np.arange(750) - 20, 0, 1)[:, None]
    names = [name for name, channel in channels_of(truth).items() if channel.field == "ctrl"]
    log = rigs.table(dict(zip(names, commands.T, strict=True)) | {"qpos.x": 0.0, "sensor.acc.0": 0.0})
    entries = entries or {name: {"fixed": x} for name, x in values.items()}
    job = rigs.job(folder, log, TEMPLATE.format(**BASE | source), entries, holdout=0)
    experiment = experiment_of(job, align(job))
    [pack] = packed(experiment, whole(experiment.aligned.fit))
    start = np.concatenate([truth.qpos0, np.zeros(truth.nv + truth.na)])[None, None]
    batch = simulate(
        experiment, pack, {n: np.array([float(x)]) for n, x in values.items()}, start, ("qpos", "sensordata"), 750
    )
    saved = export(job.bundle, Rig(), values, {}).bundle.spec().compile()
    expected, reloaded = rigs.simulate(truth, commands), rigs.simulate(saved, commands)
    before = rigs.simulate(TEMPLATE.format(**BASE | source), commands)
    assert max(np.abs(before[key] - expected[key]).max() for key in ("qpos", "sensor")) > 1e-2, "the case must matter"
    for key, field in (("qpos", "qpos"), ("sensor", "sensordata")):
        np.testing.assert_allclose(batch.fields[field][0], expected[key], atol=1e-6)
        np.testing.assert_allclose(reloaded[key], expected[key], atol=1e-6)
    return saved


@pytest.mark.parametrize("case", CASES)
def test_batch_and_xml_move_like_the_model_written_by_hand(tmp_path, case):
    three_ways(tmp_path, *CASES[case])


def test_a_full_inertia(tmp_path):
    ten = [0.8, 0.02, -0.03, -0.05, 0.006, 0.007, 0.005, 0.001, -0.0015, 0.0005]
    values = {f"body.lower.{prop}": x for prop, x in zip(inertia.TEN, ten, strict=True)}
    by_hand = {"mass": "0.8", "com": "0.02 -0.03 -0.05", "moments": f'fullinertia="{" ".join(map(str, ten[4:]))}"'}
    three_ways(tmp_path, {"b": "ball"}, values, by_hand, {"body.lower.inertia": {}})


def test_keyframes_keep_their_physical_place(tmp_path):
    assert three_ways(tmp_path, *CASES["encoder"]).key_qpos[0, 0] == pytest.approx(np.radians(2))


@given(st.lists(st.floats(-4, 1), min_size=6, max_size=6), st.floats(0.01, 100))
def test_any_coordinates_give_a_physical_body(coordinates, mass):
    moments = inertia.from_coordinates(np.array(coordinates), np.array(mass))
    a, b, c = np.linalg.eigvalsh(inertia.tensor(moments))
    assert a > 0
    assert a + b >= c * (1 - 1e-12)


def test_what_the_compiler_derives_does_not_follow_the_new_values(tmp_path):
    servo = '<position name="drive" joint="hinge" kp="9" dampratio="1" inheritrange="1"/>'
    xml = rigs.pendulum(actuator=servo, joint='range="-50 50"', extra='<compiler settotalmass="2"/>')
    (tmp_path / "model.xml").write_text(xml)
    values = {"body.arm.mass": 10 / 3, "joint.hinge.encoder_bias": 0.1}
    saved = export(load_bundle(tmp_path, "model.xml"), Rig(), values, {}).bundle.spec().compile()
    source = mujoco.MjModel.from_xml_string(xml)
    assert saved.body_mass[1] == 10 / 3
    np.testing.assert_array_equal(saved.actuator_biasprm, source.actuator_biasprm)
    np.testing.assert_array_equal(saved.actuator_ctrlrange, source.actuator_ctrlrange)


def test_a_combination_that_mjcf_cannot_hold_is_refused(tmp_path):
    model = rigs.pendulum(actuator='<dcmotor name="drive" joint="hinge" motorconst="0.5" resistance="2"/>')
    with pytest.raises(InputError, match="MJCF cannot hold"):
        rigs.fit(tmp_path, rigs.pendulum_log(seconds=1), model, {"actuator.drive.offset": {}})
