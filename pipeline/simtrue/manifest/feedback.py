"""The manifest's evidence on a robot whose commands answer to its motion."""

from __future__ import annotations

from typing import Literal

from simtrue.manifest.part import Part


class Force(Part):
    """What the filter found to act on one degree of freedom, beyond the model."""

    unit: str
    size: float
    time: float
    """These two are the standard deviation and the time constant of a Gauss-Markov force."""
    white: float
    """The standard deviation of one that is new at each update."""


class Errors(Part):
    """RMS errors on the held-out data, in the channel's unit. The baselines are null for torques."""

    unit: str
    spread: float
    rms: float
    rms_nominal: float | None
    rms_holding: float | None = None
    rms_blind: float | None = None


class FeedbackTest(Part):
    method: Literal["torque", "filter"]
    """The torques that an arm's logged motion needs, or short forecasts from the filter's state."""
    horizon: float | None
    nrmse: float | None
    """Null if the filter diverged."""
    nrmse_nominal: float | None
    nrmse_holding: float | None = None
    nrmse_blind: float | None = None
    """That of a filter which is blind to the commands."""
    channels: dict[str, Errors]


class FeedbackEvidence(Part):
    commands: dict[str, float]
    """Of the surprise in each command, the share that the latest readings explain."""
    interval: float
    """Seconds between two updates of the filter."""
    forces: dict[str, Force]
    """By joint, and by axis of a free or a ball joint."""
    coloured: dict[str, float] | None
    """The held-out channels whose innovations are not white, with the share that their past predicts.

    Null if the values come from inverse dynamics.
    """
    test: FeedbackTest | None
    """It takes the place of replays in the verdict. Null if nothing was held out."""
