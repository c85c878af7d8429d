"""Results of every released format open, and give trainers what they gave then. Nothing is fitted."""

import json
import shutil

import jsonschema
import pytest

import released
import released_cases
import released_draws
import released_surface
import rigs
from simtrue import InputError, manifest
from simtrue.manifest.schema import Document
from simtrue.trainers import Dynamics

ROUNDING = {"rel": 1e-9, "abs": 1e-12}
"""A draw takes a few thousand operations on the same stored numbers, and is recorded to 12 digits."""

each_accepted = pytest.mark.parametrize("case", released_cases.ACCEPTED)


def results_of(case):
    return released.RECORDED / case / "results"


def assert_as_recorded(case, part, drawn):
    recorded = released.leaves(released.read(f"{case}/draws.json")[part])
    head = released.leaves(released_draws.as_json(drawn))
    assert released.recorded_keys(head, recorded) == released.approximately(recorded, **ROUNDING)
    assert not [key for key in head if "/changes/" in key and key not in recorded], "more of the model is changed"


@pytest.mark.parametrize("case", released_cases.CASES)
def test_a_released_manifest_loads_and_meets_the_schema(case):
    document = released.read(f"{case}/results/manifest.json")
    jsonschema.validate(document, json.loads((released.ROOT / "docs/manifest.schema.json").read_bytes()))
    loaded = manifest.load(results_of(case))
    assert (loaded.robot, loaded["format"]) == (document["robot"], released_cases.FORMATS[case])
    assert loaded.accepted == (case in released_cases.ACCEPTED)
    for part in ("verdict", "findings", "parameters"):
        assert released.leaves(document[part]).items() <= released.leaves(getattr(loaded, part)).items()
    assert released.leaves(document).items() <= released.leaves(dict(loaded)).items()


@pytest.mark.parametrize("case", released_cases.CASES)
def test_loading_adds_every_key_of_the_schema_and_states_nothing_new(case):
    """The schema's defaults say what an absent key means."""
    expected = Document.model_validate(released.read(f"{case}/results/manifest.json")).model_dump(mode="json")
    if case == "rejected":
        expected["verdict"]["grade"] = "rejected"
    assert dict(manifest.load(results_of(case))) == expected


@each_accepted
def test_a_seed_gives_the_same_samples(case):
    assert_as_recorded(case, "manifest", released_draws.from_manifest(results_of(case)))


@pytest.mark.parametrize("case", ["sticking", "chosen"])
def test_a_seed_gives_the_same_samples_of_the_plain_fit(case):
    assert_as_recorded(case, "plain", released_draws.from_plain_fit(results_of(case)))


@each_accepted
def test_each_region_gives_the_same_samples(case):
    assert_as_recorded(case, "regions", released_draws.from_regions(results_of(case)))


@each_accepted
def test_apply_sets_the_same_fields_and_leaves_the_same_names(case):
    assert_as_recorded(case, "apply", released_draws.from_apply(results_of(case)))


@each_accepted
def test_the_standalone_export_draws_and_sets_the_same(case, tmp_path):
    fit = manifest.load(results_of(case))
    robot = fit.robot
    settings = fit["provenance"]["settings"]
    (tmp_path / "params.yaml").write_text(json.dumps({"robots": {robot: settings}}))
    results = released.copy_results(case, tmp_path, robot)
    released_surface.invoke(tmp_path, f"export {robot} --for standalone --to export")
    assert_as_recorded(case, "export", released_draws.from_export(results, tmp_path / "export"))


@pytest.fixture(params=["servo", "sticking", "chosen"], ids=["format 1", "format 2", "format 3"])
def project(request, tmp_path):
    """Its stored results are current, and no command may change them."""
    results = released.copy_results(request.param, tmp_path, released_cases.write_project(request.param, tmp_path))
    stored = {name: (results / name).read_bytes() for name in ("manifest.json", "model/model.xml", "model/source.xml")}
    yield tmp_path
    assert {name: (results / name).read_bytes() for name in stored} == stored


@pytest.mark.slow
def test_a_policy_is_evaluated(project, command):
    (project / "policy.py").write_text(released_cases.POLICY)
    command(project, f"simtrue {released_cases.EVALUATE}")
    evaluation = json.loads((project / "results/rig/evaluation.json").read_bytes())
    assert evaluation["fingerprint"] == manifest.load(project / "results/rig")["provenance"]["fingerprint"]


@pytest.mark.slow
def test_the_same_robot_is_validated_and_a_heavier_one_is_not(project):
    (project / "new").mkdir()
    shutil.copy(project / "logs/run.parquet", project / "new/same.parquet")
    released_surface.invoke(project, "validate rig new/same.parquet")
    rigs.pendulum_log(rigs.pendulum(0.03, 0.17, mass=2)).to_parquet(project / "new/heavier.parquet")
    released_surface.invoke(project, "validate rig new/heavier.parquet", status=3)


def test_a_rejected_fit_is_still_refused():
    with pytest.raises(InputError):
        manifest.load(results_of("rejected")).sample(1)
    with pytest.raises(InputError):
        Dynamics(results_of("rejected"))
