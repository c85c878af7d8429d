"""A stage is given only the settings that its hash holds, so DVC knows of all that can change its value."""

import pytest

import rigs
from simtrue.stages import STAGES
from simtrue.stages.pieces import compute

LATE_SETTINGS = {
    "verdict": {"horizon": 2.0, "max_nrmse": 0.3},
    "ranges": {"floor": 0.1},
    "intervals": {"min_blocks": 8},
    "metadata": {"site": "north"},
    "parameters": {"joint.hinge.armature": {"reason": "A guess."}, "joint.hinge.damping": {}},
}


@pytest.mark.parametrize("stage", ["identify", "intervals", "ranges"])
def test_jobs_with_one_hash_are_one_job_to_the_stage(tmp_path, stage):
    def given(job):
        pieces = []
        aligned = compute(STAGES["align"], job, [])
        compute(STAGES[stage], job, [aligned], spread=lambda own: pieces.extend(own) or [0.0])
        return STAGES[stage].inputs(job), pieces[0].job.settings.model_dump()

    usual_hash, usual_settings = given(rigs.job(tmp_path))
    hashed = set()
    for key, value in LATE_SETTINGS.items():
        inputs, settings = given(rigs.job(tmp_path, **{key: value}))
        assert (inputs == usual_hash) == (settings == usual_settings)
        hashed |= {key} if inputs != usual_hash else set()
    expected = {"identify": set(), "intervals": {"intervals"}, "ranges": {"intervals", "ranges", "verdict"}}
    assert hashed == expected[stage]
