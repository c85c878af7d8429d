"""The manifest's account of the gait under the robot's own policy. Its docstrings are published with the schema."""

from __future__ import annotations

from simtrue.manifest.part import Part


class GaitGap(Part):
    """RMS differences between two gaits, over the stretches. Each is null where its channels were not logged."""

    posture: float | None = None
    """In the joints' mean angles, rad."""
    swing: float | None = None
    """In the standard deviations of the joints' angles, rad."""
    tilt: float | None = None
    """In the mean direction of gravity at the IMU, rad."""
    turning: float | None = None
    """In the mean angular velocity at the IMU, which is the yaw rate, rad/s."""


class Walked(Part):
    tried: int
    fell: int
    """These count walks; for the draws they count draws, each of which walks more than once."""
    gap: GaitGap
    """From the log, over the walks without a fall. All null if there is none."""


class GaitEvidence(Part):
    stretches: int
    seconds: float
    """Of held-out walking, in all the stretches together."""
    vendor: Walked
    """On the source model."""
    twin: Walked
    draws: Walked
    chance: GaitGap
    """Between two walks of the twin from different starts. A perfect twin is about this far from the log."""
