"""What the gait under the robot's own policy means for the verdict."""

from __future__ import annotations

import math

from simtrue.findings import Finding
from simtrue.job import Job
from simtrue.manifest.gait import GaitEvidence, GaitGap, Walked
from simtrue.manifest.schema import Check
from simtrue.model.policy import PolicyFiles
from simtrue.stages.gait_stretches import SECONDS, SETTLING
from simtrue.verdict.checks import NOT_TESTED
from simtrue.wording import number

_NAME = "walks_under_policy"
_BEYOND_CHANCE = 3.0
"""Times the scatter between two walks of one robot."""
_RESOLUTION = 0.005
"""rad and rad/s. Encoders and IMUs are zeroed to about this, so a log shows no more, however alike two walks are."""
_IN_WORDS = {
    "posture": ("the joints' mean angles", "rad"),
    "swing": ("the joints' swing", "rad"),
    "tilt": ("the tilt", "rad"),
    "turning": ("the yaw rate", "rad/s"),
}


def checks(job: Job, gait: GaitEvidence | None) -> list[Check]:
    """`walks_under_policy`, for a robot that has a policy."""
    if job.policy is None:
        return []
    if gait is None:
        return [Check(name=_NAME, passed=True, detail=f"{NOT_TESTED}: no held-out log has a walk under a joystick.")]
    if gait.twin.fell:
        return [Check(name=_NAME, passed=False, detail=_why_the_twin_falls(job.policy, gait))]
    draws = gait.draws
    if _clearly_too_many_fall(draws):
        detail = (
            f"The policy falls on {draws.fell} of {draws.tried} draws from the ranges, and neither on the twin nor in "
            "the log. The ranges hold robots that are unlike this one. Record for longer, or narrow the widest "
            "'randomize' and 'bounds'."
        )
        return [Check(name=_NAME, passed=False, detail=detail)]
    detail = f"The policy walks on the twin, and on {draws.tried - draws.fell} of {draws.tried} draws from the ranges."
    return [Check(name=_NAME, passed=True, detail=detail)]


def findings(job: Job, gait: GaitEvidence | None) -> list[Finding]:
    if job.policy is None:
        return []
    if gait is None:
        message = (
            f"{job.policy.network} was not run, since no held-out log has {SETTLING + SECONDS:g} s of upright walking "
            "with input.vx, input.vy and input.wz. Map the joystick's columns to those under 'signals', hold out more "
            "of the walk, or remove 'policy'."
        )
        return [Finding("gait_not_compared", (job.policy.network,), message)]

    twin, vendor = (_in_scatters(walked.gap, gait.chance) for walked in (gait.twin, gait.vendor))
    if not twin or not vendor:  # nothing was logged to compare, or the policy always falls on one of them
        return []
    is_clearly_nearer = _rms(twin) < _rms(vendor) - 1
    if _rms(twin) <= _BEYOND_CHANCE or is_clearly_nearer:
        return []
    worst = max(twin, key=twin.__getitem__)
    what, unit = _IN_WORDS[worst]
    of_twin, of_vendor, by_chance = (
        number(getattr(gap, worst), 2) for gap in (gait.twin.gap, gait.vendor.gap, gait.chance)
    )
    message = (
        "Under its policy, the twin walks unlike the robot in the held-out log, and not clearly more like it than the "
        f"source model does. It differs most in {what}: by {of_twin} {unit}, against {of_vendor} for the source model "
        f"and {by_chance} between two walks of the twin. Check that {job.policy.network} and {job.policy.description} "
        "are what drove the log, and that the model's feet and floor are like the real ones."
    )
    return [Finding("gait_differs", (job.policy.network,), message)]


def _why_the_twin_falls(policy: PolicyFiles, gait: GaitEvidence) -> str:
    twin, vendor = gait.twin, gait.vendor
    counts = (
        f"The policy falls in {twin.fell} of {twin.tried} walks on the twin and in {vendor.fell} of {vendor.tried} on "
        "the source model, where the robot in the log did not."
    )
    falls_alike = vendor.fell / vendor.tried >= twin.fell / twin.tried / 2
    if falls_alike:
        return (
            f"{counts} Most likely {policy.description} does not describe the policy. Check its rate, its joints' "
            "order, its default pose, and the order and scales of its observation and action."
        )
    return f"{counts} So some fitted value is wrong. Look first at those that are furthest from the model's."


def _clearly_too_many_fall(draws: Walked) -> bool:
    """By the rule of `simtrue evaluate`: the whole interval of the rate is above the tolerated one."""
    if not draws.fell:
        return False
    from simtrue.trainers.evaluate import gate, scores  # late, since they import SciPy's statistics, which is slow

    return scores.binomial_rate(draws.fell, draws.tried).low > gate.TOLERATED_FAILURE_RATE


def _in_scatters(gap: GaitGap, chance: GaitGap) -> dict[str, float]:
    """Each statistic's gap, over its scatter between two walks."""
    scatters = chance.model_dump(exclude_none=True)
    gaps = gap.model_dump(exclude_none=True)
    return {name: size / max(scatters.get(name, 0.0), _RESOLUTION) for name, size in gaps.items()}


def _rms(ratios: dict[str, float]) -> float:
    return math.hypot(*ratios.values()) / math.sqrt(len(ratios))
