"""`simtrue evaluate` scores a policy on released results as the released commit did."""

import json

import pytest

import released
import released_cases

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("lab")]
TOLERANCE = {"rel": 1e-6, "abs": 1e-9}
"""The draws are seeded and the episodes last a second, so only rounding differs between machines."""


@pytest.mark.parametrize("case", released_cases.EVALUATED)
def test_a_policy_gets_the_released_scores(case, tmp_path, simtrue):
    robot = released_cases.write_project(case, tmp_path)
    results = released.copy_results(case, tmp_path, robot)
    simtrue(tmp_path, released_cases.EVALUATE)
    head = released.leaves(json.loads((results / "evaluation.json").read_bytes()))
    recorded = released.leaves(released.read(f"{case}/evaluation.json"))
    assert released.recorded_keys(head, recorded) == released.approximately(recorded, **TOLERANCE)
