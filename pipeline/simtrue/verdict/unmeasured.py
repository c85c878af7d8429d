"""What the logs do not show of the robot, and what a fit can learn regardless."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue.errors import listed
from simtrue.intervals import scale
from simtrue.logs.walks.detection import has_legs, why_replayed
from simtrue.logs.walks.sensors import sensors_of
from simtrue.problem.experiment import Experiment
from simtrue.verdict.walks import WITHOUT_ACCELEROMETER, without_accelerometer

_ORIENTING = (mujoco.mjtSensor.mjSENS_FRAMEQUAT, mujoco.mjtSensor.mjSENS_FRAMEZAXIS, mujoco.mjtSensor.mjSENS_FRAMEXAXIS)


def described(experiment: Experiment) -> list[str]:
    """A sentence or two for each kind of joint that no channel reads."""
    model = experiment.plant.model
    logged = {channel.state for channel in experiment.outputs.channels}
    is_free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
    is_unlogged = np.array([("qpos", address) not in logged for address in model.jnt_qposadr])
    follows = np.isin(
        np.arange(model.njnt), model.dof_jntid[experiment.linkage.followers] if experiment.linkage else []
    )

    def names(joints: np.ndarray) -> str:
        return listed([model.joint(joint).name or f"joint {joint}" for joint in np.flatnonzero(joints)])

    if experiment.aligned.walk:
        return _of_walks(experiment)
    lines = [_of_base(experiment, joint) for joint in np.flatnonzero(is_free & is_unlogged).tolist()]
    if has_legs(experiment.source) and (reason := why_replayed(experiment.source, experiment.aligned.channels)):
        lines.append(
            f"These logs are replayed through contacts, which is slower and rougher than a walk's fit: {reason}."
        )
    if follows.any():
        lines.append(
            f"No channel reads {names(follows)}. They follow from the logged joints, through the model's equalities "
            "and tendons. What they add in friction and inertia shows only as part of those joints'."
        )
    if (alone := is_unlogged & ~is_free & ~follows).any():
        lines.append(f"No channel reads {names(alone)}. They are estimated from what they do to the other channels.")
    return lines


def _of_walks(experiment: Experiment) -> list[str]:
    """The feet that were found, and each thing that would tell more."""
    walk = experiment.aligned.walk
    assert walk
    source = experiment.source
    sensors = sensors_of(source, experiment.aligned.channels)
    feet = listed([source.model.body(foot.body).name or f"body {foot.body}" for foot in walk.stance.feet])
    lines = [f"These logs are fitted as walks, on the feet {feet}."]
    if logs := without_accelerometer(experiment.aligned):
        lines.append(WITHOUT_ACCELEROMETER.format(listed(logs)))
    if None in sensors.speeds:
        lines.append(
            "Not every joint's speed is logged. At 100 Hz or less, the speeds make armature and friction surer."
        )
    if scale.is_open(experiment):
        lines.append(
            "A robot moves the same when its masses and its motors' strength are scaled together, so only their ratio "
            "is identified. Weigh the robot, and give `total_mass`."
        )
    if experiment.job.settings.policy is None:
        lines.append("Give `policy`, and the verdict also compares the gait of the fitted model with the logs'.")
    return lines


def _of_base(experiment: Experiment, joint: int) -> str:
    model = experiment.plant.model
    body = model.body(model.jnt_bodyid[joint]).name
    sensors = [model.sensor_type[each.owner] for each in experiment.outputs.channels if each.field == "sensordata"]
    if int(mujoco.mjtSensor.mjSENS_FRAMEPOS) in sensors:
        return f"The position of {body} is known only through a sensor."
    on_stand = f"If it was on a stand, write rig: {{fix: [{body}]}}."
    if not any(0 in model.body_weldid[list(pair)] for pair in experiment.plant.contact_pairs):
        return f"The position of {body} is not logged, and the model has no floor, so it would fall. {on_stand}"
    line = (
        f"The position and the speed of {body} are not logged. They are estimated from the feet, on the model's floor."
    )
    if not any(kind in sensors for kind in map(int, _ORIENTING)):
        line += f" Its orientation is not logged either, so it is taken as level: log the IMU's. {on_stand}"
    return line
