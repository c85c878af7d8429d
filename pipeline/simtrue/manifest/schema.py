"""The manifest's format. `python -m simtrue.manifest.schema` prints its JSON Schema.

The classes' names and docstrings, and those of their fields, are published in `docs/manifest.schema.json`.
"""

# ruff: noqa: RUF012 (pydantic copies a mutable default, but ruff does not see that `Part` is one of its models)

from __future__ import annotations

import sys
from typing import Any, Literal

from pydantic import ConfigDict, Field, JsonValue

from simtrue.files import json_bytes
from simtrue.manifest.feedback import FeedbackEvidence
from simtrue.manifest.gait import GaitEvidence
from simtrue.manifest.part import Part
from simtrue.manifest.upgrade import FORMAT


class Check(Part):
    name: str
    passed: bool
    detail: str


class Verdict(Part):
    accepted: bool
    """True exactly when every check passed."""
    grade: Literal["good", "caution", "rejected"] | None = None
    """`caution` is accepted, with a finding that is a warning. Manifests from before the grades have none."""
    checks: list[Check]


class Finding(Part):
    code: str
    severity: Literal["note", "warning"] | None = None
    """Manifests from before the grades have none."""
    subjects: list[str]
    """Names of parameters, channels or logs."""
    message: str
    paste: str = ""
    """YAML for the robot's settings that follows its advice; empty if there is none."""


class Shares(Part):
    """The shares of a range's variance. They add up to 1."""

    estimation: float
    between_logs: float
    between_units: float = 0.0
    model_error: float


class Advice(Part):
    action: Literal["fix", "randomize", "identify_better", "adapt"]
    reason: str


class Entry(Part):
    unit: str
    source: Literal["estimated", "measured", "assumed"]
    treatment: Literal["randomize", "fixed", "adapt"]
    nominal: float
    """The value in the source model."""
    value: float
    determined: bool
    interval: tuple[float, float] | None
    """95% confidence; null where the parameter is undetermined or nothing was measured."""
    range: tuple[float, float] | None
    """What to train over; null when the verdict is rejected."""
    reason: str
    shares: Shares | None = None
    recommendation: Advice | None = None
    prior_narrowing: float | None = None
    """For a parameter with a prior: its standard deviation after the fit, over the prior's."""
    per_log: dict[str, float] | None = None
    """Each log's own estimate, where the logs disagree."""
    plain_value: float | None = None
    """Where the fit has effects that MJCF cannot hold: its value in `model.xml`, the best fit without them."""
    plain_range: tuple[float, float] | None = None
    """What to train over without those effects. Both are null for the effects themselves."""


class Law(Part):
    """A draw is value + the sum of factor × a standard normal, given that it lies inside every range."""

    law: Literal["truncated_normal"] = "truncated_normal"
    factors: list[dict[str, float]] = []
    uniform: list[dict[str, int]] = []
    """Drawn evenly over their ranges instead. The names in one mapping share a draw, which -1 mirrors."""
    log: list[str] = []
    """Positive parameters for which all of that holds of the logarithm: of the value, the draw and the range."""
    reciprocal: list[str] = []
    """Limits and stiffnesses, for which it holds of -1/x."""


class ChannelEvidence(Part):
    unit: str
    rms: float
    rms_nominal: float | None
    rms_plain: float | None = None
    bias: float
    bias_error: float
    white_noise: float
    correlated: float
    correlation_time: float
    autocorrelation: float
    error_by_horizon: list[tuple[float, float]]
    """Seconds since the start of a rollout, and the RMS error by then."""


class BandScore(Part):
    coverage: float
    """The share of logged samples inside the sampled simulations' 90% band."""
    width: float
    crps: float
    """Width and CRPS are relative to the signals' spread."""
    channels: dict[str, dict[str, float]]
    """The same three per channel, in its own unit."""


class Combination(Part):
    expression: str
    value: float
    half_width: float
    parameters: list[str]


class Identifiability(Part):
    singular_values: list[float]
    condition_number: float | None
    """Null where some direction has no effect at all."""
    combinations: list[Combination]
    blocks: int


class ResidualEvidence(Part):
    kept: bool
    cross_validated_nrmse: float | None
    cross_validated_nrmse_without: float | None
    """These two are on the fit data, and decide. Null if a forecast diverged."""
    nrmse_without: float | None
    """On the held-out data."""
    shares: dict[str, float]
    """By joint: its RMS, over the sum of that and the motor's."""


class Suspect(Part):
    parameter: str
    """A name, or a pattern for several that are tried together."""
    share: float
    """Of the weighted squared error on the fit data, beyond white noise, the share that fitting it would remove."""
    together_with: list[str] = []
    """What was fitted along with it."""
    encoder: Literal["motor", "link"] | None = None
    """For a gear: the side that is read, if that is not what `rig.encoder` says."""
    values: dict[str, float] = {}
    """For an effect that explains the error: roughly what a fit with it would give. The ranges hold these."""
    signals: dict[str, Any] = {}
    """For a switch of the torque, which is a channel and no parameter: the entries of `signals` that map it."""


class DelayBudget(Part):
    bandwidth_hz: float
    """The frequency below which 95% of the logged motion's velocity lies."""
    parts: dict[str, float]
    """Seconds, for the slowest path from a command to a reading."""
    total: float
    phase_deg: float


class TermEvidence(Part):
    family: str
    """A kind and a property. Some stand for several, as `body.com_x` does for the centre of mass."""
    elements: list[str]
    shared: bool
    """Whether like elements have one value."""
    encoder: str | None
    """For a gear: the side that is read, if that was chosen."""
    kept: bool
    plain_only: bool
    """Whether the plain fit has the family, to stand in for the effects."""
    share: float | None
    """Of the cross-validated squared error without it, the share that it removes. Null for one that was never open."""


class SelectionEvidence(Part):
    terms: list[TermEvidence]
    """Those that were kept, and then the others, the best first."""
    cross_validated_nrmse: list[float]
    """With the basic terms, and after each round. Empty if the cost is not smooth, so that nothing was compared."""
    seconds_of_data: float
    folds: int
    settings: str
    """YAML that repeats the choice, in place of `auto` and `parameters`."""


class Stretch(Part):
    log: str
    start: float
    end: float
    """Seconds since the log began."""


class Disturbed(Part):
    fit: list[Stretch]
    """These were left out."""
    share: float
    """Of the fit data."""
    holdout: list[Stretch]
    """These count in the verdict like all held-out data."""
    nrmse_without: float | None
    """The held-out error without them."""


class TestEvidence(Part):
    """A further test on held-out data. Its keys are those of `Evidence`."""

    method: Literal["forecast", "balance"]
    """A `balance` is of a walk: the torques and accelerations that no force on the feet explains."""
    holdout_logs: list[str]
    holdout_seconds: float
    horizon: float | None
    nrmse: float | None
    nrmse_nominal: float | None
    channels: dict[str, ChannelEvidence]
    bands: dict[str, BandScore]


class Evidence(Part):
    holdout_logs: list[str]
    holdout_seconds: float
    horizon: float | None = None
    """The usual length of a held-out forecast, s."""
    nrmse: float | None = None
    nrmse_nominal: float | None = None
    nrmse_short: float | None = None
    nrmse_nominal_short: float | None = None
    """These two are over forecasts of 0.5 s, whatever the `horizon`, so they compare between fits."""
    nrmse_plain: float | None = None
    """That of `model.xml` alone, where the fit has effects that it cannot hold."""
    residual: ResidualEvidence | None = None
    """If a learned torque was asked for."""
    channels: dict[str, ChannelEvidence] = {}
    bands: dict[str, BandScore] = {}
    """`ranges` is this manifest's distribution, `plain` that of the plain fit, and `broad` the nominal ± 50%."""
    other_tests: list[TestEvidence] = []
    """Forecasts of the logs on other rigs, and the balance of walks. The keys above are the first rig's forecasts."""
    identifiability: Identifiability
    missing: list[Suspect] = []
    selection: SelectionEvidence | None = None
    """What `auto` tried."""
    disturbed: Disturbed | None = None
    """Under `auto`: the stretches in which something else pushed on the robot, if there are any."""
    delay_budget: DelayBudget | None = None
    gait: GaitEvidence | None = None
    """With `policy`: how it walks in simulation, against the held-out log."""
    feedback: FeedbackEvidence | None = None
    """Where the commands answer to the motion. The replays above then only test the ranges."""
    fit: dict[str, JsonValue]


class UnitValue(Part):
    value: float
    interval: tuple[float, float] | None


class Unit(Part):
    accepted: bool
    grade: Literal["good", "caution", "rejected"] | None = None
    """That of its own verdict. Manifests from before the grades have none."""
    model: str
    """Its own XML, relative to the manifest."""
    nrmse: float | None
    """Of that model, on the unit's held-out data."""
    horizon: float | None = None
    nrmse_short: float | None = None
    """These two are as in `Evidence`."""
    parameters: dict[str, UnitValue]


class Residual(Part):
    """One joint's learned torque, over its positions from `low` to `high` and its speeds up to `speed`."""

    low: float
    high: float
    speed: float
    limit: float
    weights: list[float]


class Structure(Part):
    friction: Literal["sticks", "creeps"] = "creeps"
    """`sticks` makes all dry friction as hard as MuJoCo allows. `creeps` leaves it as the source model has it."""
    residuals: dict[str, Residual] = {}
    """By joint."""
    encoder: dict[str, str] = {}
    """What `auto` added to `rig.encoder`."""
    contacts_off: list[tuple[str, str]] = []
    """The pairs of bodies that did not collide on the rig, as `rig.contacts: auto` found."""
    solver: Literal["own", "sound"] = "own"
    """`sound` if MuJoCo's default solver settings took the place of looser ones in the source model."""


class Document(Part):
    """Identified parameters of one robot, how sure they are, and the ranges to train a policy over."""

    model_config = ConfigDict(title="simtrue manifest")

    format: Literal[1, 2, 3, 4] = FORMAT
    """A simtrue refuses a format that is newer than its own."""
    robot: str
    verdict: Verdict
    findings: list[Finding]
    parameters: dict[str, Entry]
    distribution: Law
    plain_distribution: Law | None = None
    """That of `plain_value` and `plain_range`. Null if `model.xml` is the whole fit."""
    structure: Structure = Structure()
    evidence: Evidence
    fleet: dict[str, Unit] = Field(default_factory=dict)
    """Each unit that was fitted. `parameters` then describes the typical unit, and its ranges hold the next one."""
    provenance: dict[str, JsonValue]
    metadata: dict[str, JsonValue] = Field(default_factory=dict)


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Document.model_json_schema()}


if __name__ == "__main__":
    sys.stdout.buffer.write(json_bytes(json_schema()))
