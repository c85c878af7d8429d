"""Ranges that blow up in a trainer do not pass."""

import mujoco
import numpy as np
import pytest

import rigs
from simtrue import mujoco_warnings


def diverges(stiffness):
    """In a plain loop. A spring is integrated explicitly, which is stable up to k = 4 I / dt², here 130,000."""
    model = mujoco.MjModel.from_xml_string(rigs.pendulum(0.03, 0.17, joint=f'stiffness="{stiffness}"'))
    data = mujoco.MjData(model)
    data.qpos[0] = 1e-3
    with mujoco_warnings.silenced():
        mujoco.mj_step(model, data, 300)
    return bool(np.any(data.warning.number))


@pytest.mark.parametrize("highest", [1e4, 1.35e5, 1e6])
def test_a_range_is_accepted_only_if_its_draws_can_be_simulated(tmp_path, highest):
    parameters = rigs.BASIC | {"joint.hinge.stiffness": {"randomize": [0, highest]}}
    fit = rigs.fit(tmp_path, parameters=parameters)
    assert rigs.failed(fit) == ["draws_stable"] * diverges(highest)
    if not fit.accepted:
        assert "a high joint.hinge.stiffness" in fit.verdict["checks"][-1]["detail"]
