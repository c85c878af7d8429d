"""The policy's files belong to the verdict alone, and a fit refuses bad ones before it starts."""

import json
import pickle
import shutil
import sys

import onnx
import pytest

import simtrue
import stepping
from simtrue import InputError
from simtrue.job import load_job
from simtrue.settings import load_project
from simtrue.stages import STAGES, provenance, write_inputs
from simtrue.trainers.evaluate.walks import check_policy
from simtrue.trainers.staleness import differences, job_as_fitted
from simtrue_flows.tracking import archive


@pytest.fixture(scope="module")
def log():
    return stepping.log(seconds=1)


def job_of(folder):
    return load_job(load_project(folder), "rig")


def stage_inputs(folder):
    job = job_of(folder)
    write_inputs(job)
    return {name: (job.results / stage.inputs_file).read_bytes() for name, stage in STAGES.items()}


@pytest.mark.parametrize("change", [{"weights": 2 * stepping.WEIGHTS}, {"rate": 25}])
def test_a_new_policy_reruns_only_the_manifest(tmp_path, log, change):
    without = stage_inputs(stepping.project(tmp_path, log, policy=None))
    before = stage_inputs(stepping.project(tmp_path, log))
    stepping.write_policy(tmp_path, **change)
    after = stage_inputs(tmp_path)
    assert [name for name in STAGES if len({without[name], before[name], after[name]}) > 1] == ["manifest"]
    assert before["manifest"] != after["manifest"]
    assert json.loads(without["manifest"]).keys() == {"settings", "logs", "models", "plugins", "versions"}


def test_the_policy_runs_where_there_are_no_files(tmp_path, log):
    sent = pickle.dumps(job_of(stepping.project(tmp_path / "project", log)))
    shutil.rmtree(tmp_path / "project")
    job = pickle.loads(sent)
    check_policy(job)
    assert job.policy.digests().keys() == {"walk.onnx", "walk.yaml"}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "walk.onnx").unlink(), "walk.onnx cannot be read. Put it there"),
        (lambda folder: (folder / "walk.yaml").unlink(), "walk.yaml cannot be read. Write there"),
        (lambda folder: (folder / "walk.onnx").write_text("version 1"), "walk.onnx cannot be loaded as ONNX"),
        (lambda folder: (folder / "walk.yaml").write_text("rate: ["), "walk.yaml, line 1"),
        (lambda folder: stepping.write_policy(folder, observation=["gravity"]), "takes 8 numbers, and .* has 3"),
        (lambda folder: stepping.write_policy(folder, observation=["goal"]), "observes a goal"),
        (lambda folder: stepping.write_policy(folder, rate=60), "walk.yaml: a rate of 60 .* Try 62.5"),
        (lambda folder: (folder / "model.xml").write_text(stepping.XML.replace('conaffinity="1"', "")), "no ground"),
    ],
)
def test_a_bad_policy_is_refused_before_the_fit(tmp_path, log, spoil, message):
    spoil(stepping.project(tmp_path, log))
    job = job_of(tmp_path)
    for start in (lambda: simtrue.fit(tmp_path, "rig"), lambda: write_inputs(job)):
        with pytest.raises(InputError, match=message):
            start()
    assert not job.results.exists()


def test_weights_in_a_second_file_are_refused(tmp_path, log, monkeypatch):
    monkeypatch.chdir(stepping.project(tmp_path, log))
    onnx.save(onnx.load("walk.onnx"), "walk.onnx", save_as_external_data=True, size_threshold=0)
    with pytest.raises(InputError, match="with its weights in the one file"):
        check_policy(job_of(tmp_path))


def test_a_missing_extra_is_refused_before_the_fit(tmp_path, log, monkeypatch):
    stepping.project(tmp_path, log)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"pip install 'simtrue\[onnx\]'"):
        simtrue.fit(tmp_path, "rig")


def test_results_go_out_of_date_with_another_policy_but_not_without_one(tmp_path, log):
    job = job_of(stepping.project(tmp_path, log))
    fit = {"provenance": {"settings": provenance.settings_of(job), **provenance.sources(job)}}
    assert differences(load_project(tmp_path), "rig", fit).changes == []

    stepping.write_policy(tmp_path, rate=25)
    assert differences(load_project(tmp_path), "rig", fit).changes == ["the policy's walk.yaml changed"]

    for name in ("walk.onnx", "walk.yaml"):
        (tmp_path / name).unlink()
    found = differences(load_project(tmp_path), "rig", fit)
    assert (found.changes, found.not_compared) == ([], ["walk.onnx", "walk.yaml"])
    (job.results / "model").mkdir(parents=True)
    (job.results / "model/source.xml").write_text(job.bundle.xml)
    assert job_as_fitted(tmp_path, "rig", fit).policy is None


@pytest.mark.parametrize("policy", ["walk.onnx", "../elsewhere/walk.onnx"])
def test_a_runs_archive_keeps_the_policy(tmp_path, log, policy):
    stepping.write_policy(tmp_path / "elsewhere")
    folder = stepping.project(tmp_path / "project", log, policy=policy)
    job = job_of(folder)
    archive.write(load_project(folder), job, tmp_path / "runs/archive")
    kept = job_of(tmp_path / "runs/archive")
    assert list(kept.policy.contents.values()) == list(job.policy.contents.values())
    assert len(kept.policy.contents) == 2
