"""What one robot's entry in `params.yaml` may hold. `Robot`, at the end, is the whole entry."""

# ruff: noqa: RUF012 (pydantic copies a mutable default, but ruff does not see that `Section` is one of its models)

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from simtrue.settings.section import NonNegative, Number, Positive, PositiveSpan, Section, Span, unit_from
from simtrue.settings.units import SIGNAL_UNITS, TIME_UNITS


class Time(Section):
    """The logs' time column. A plain name is short for `{column: name}`."""

    column: str = "time"
    unit: Annotated[str, unit_from(TIME_UNITS)] | None = None
    """Needed for integers that are not epoch times."""
    split_by: str | None = None
    """A column whose values cut a file into episodes."""

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"column": data} if isinstance(data, str) else data


class Term(Section):
    """A further column of a channel, in the same unit as its first."""

    column: str
    index: Annotated[int, Field(ge=0)] | None = None
    scale: Number = 1.0


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


class Signal(Section):
    """How a channel is read from the logs. A plain name is short for `{column: name}`."""

    column: str | None = None
    """By default the channel's own name."""
    unit: Annotated[str, unit_from(SIGNAL_UNITS)] | None = None
    """The column's. By default SI."""
    scale: Number = 1.0
    offset: Number = 0.0
    """The value is the column in SI, times `scale`, plus `offset`."""
    weight: NonNegative = 1.0
    """Multiplies the channel's squared residuals. At 0 it only helps to start windows."""
    index: Annotated[int, Field(ge=0)] | None = None
    """The entry to take from a column of lists."""
    span: Annotated[tuple[Number, Number] | None, Field(alias="from")] = None
    to: tuple[Number, Number] | Literal["range"] | None = None
    """Normalized values run over `from`, and stand for these; `range` is the joint's or the command's own."""
    time_offset: Number | Literal["auto"] = 0.0
    """Seconds to add to the stamps of a channel that has another clock."""
    plus: Annotated[tuple[Term, ...], BeforeValidator(_as_list)] = ()
    """Columns to add, each times its own `scale`."""

    @model_validator(mode="after")
    def _from_with_to(self) -> Self:
        only_one_given = (self.span is None) != (self.to is None)
        from_has_no_width = self.span is not None and self.span[0] == self.span[1]
        if only_one_given or from_has_no_width:
            raise ValueError("'from' and 'to' go together, as in from: [-100, 100], to: range. Give both")
        return self

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"column": str(data)} if isinstance(data, str | int) else data


class Prior(Section):
    """A Gaussian prior, in the parameter's unit."""

    mean: Number | None = None
    """By default the model's value."""
    sigma: Positive


class Tie(Section):
    """The parameter is `scale` times the one named by `to`."""

    to: str
    scale: Number = 1.0


_ALLOWED_BESIDE = {"fixed": set(), "measured": {"sigma"}, "tie": {"randomize", "adapt"}}
"""Keys that settle a parameter's value, each with the only others that may stand beside it."""
_ALLOWED_ANYWHERE = {"reason", "unit"}
_ALTERNATIVES = (("bounds", "scale_bounds"), ("randomize", "adapt"), ("shared", "pooled"), ("prior", "pooled"))


class Parameter(Section):
    """An entry under `parameters`. Its numbers are in the parameter's unit, but for `scale_bounds` and `tie`."""

    bounds: Span | None = None
    scale_bounds: Span | None = None
    """Bounds as multiples of the model's value."""
    start: Number | None = None
    """Where the fit begins. By default the model's value."""
    prior: Prior | None = None
    shared: bool = False
    """One value for all that the pattern matches."""
    pooled: bool = False
    """Like joints among those that it matches scatter about one mean, by as much as the data shows."""
    plain_only: bool = False
    """Fit it only in the plain fit. Beside the effects it keeps the model's value."""
    tie: Tie | None = None
    measured: Number | None = None
    sigma: NonNegative | None = None
    """The standard deviation of `measured`."""
    fixed: Number | None = None
    """A value that is assumed."""
    randomize: Span | None = None
    """The range to train over. Beside `bounds`, the value is fitted and its range widened to at least this."""
    adapt: Span | None = None
    """The same, for what changes in use and is left to the policy."""
    reason: str | None = None
    """The user's own words, for the manifest."""
    unit: str | None = None
    """For `custom` parameters."""

    @property
    def fitted(self) -> bool:
        """Whether the entry asks for a fit, or else gives neither a value nor a range."""
        if self.bounds or self.scale_bounds or self.prior or self.tie or self.pooled or self.start is not None:
            return True
        return self.fixed is None and self.measured is None and not self.span

    @property
    def span(self) -> tuple[float, float] | None:
        """The range that the user asked for."""
        return self.randomize or self.adapt

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = {key for key, value in self if value is not None and value is not False} - _ALLOWED_ANYWHERE
        for key, allowed in _ALLOWED_BESIDE.items():
            others = sorted(given - allowed - {key})
            if key in given and others:
                raise ValueError(f"'{key}' cannot stand beside '{others[0]}'. Keep one of them")
        for first, second in _ALTERNATIVES:
            if first in given and second in given:
                raise ValueError(f"'{first}' cannot stand beside '{second}'. Keep one of them")
        if ("sigma" in given) != ("measured" in given):
            raise ValueError("'measured' and 'sigma' go together. Give both, or use 'fixed' for an exact value")
        return self


class Pose(Section):
    """Where a body was fixed. By default where the model has it."""

    pos: tuple[Number, Number, Number] | None = None
    """m."""
    quat: tuple[Number, Number, Number, Number] | None = None
    """w, x, y, z."""


class Gains(Section):
    """Of an on-board PD loop."""

    kp: NonNegative | None = None
    """N m/rad at the joint. May be left out when the log has `ctrl.<actuator>.kp`."""
    kd: NonNegative | None = None
    """N m s/rad at the joint."""


class SpeedLoop(Section):
    """Of a motor whose commands are speeds."""

    kd: Positive | None = None
    """N m s/rad at the joint. By default it is guessed, with a warning."""


def _as_mapping(names: Any) -> Any:
    """A name, or a list of names, is short for a mapping of each to nothing."""
    if isinstance(names, str):
        return {names: {}}
    if isinstance(names, list):
        return {str(name): {} for name in names}
    return names


class Rig(Section):
    """How the robot was recorded, where the model says otherwise."""

    fix: Annotated[dict[str, Pose], BeforeValidator(_as_mapping)] = {}
    """The bodies that were fixed in place."""
    pd: dict[str, Gains] = {}
    """The motors that ran under an on-board PD loop, by pattern."""
    encoder: dict[str, Literal["motor", "link"]] = {}
    """By joint pattern: the side of a soft gear or of backlash that is read. By default the motor."""
    contacts: Literal["auto", "all", "none"] = "auto"
    """Which of the model's contacts the robot had. By default all but those that the logged poses contradict."""

    @property
    def off_stand(self) -> Rig:
        """What holds of it wherever the robot is: its drives."""
        return Rig(pd=self.pd, encoder=self.encoder)


class RigChanges(Section):
    """Each key that is given replaces that key of the robot's `Rig`."""

    fix: Annotated[dict[str, Pose], BeforeValidator(_as_mapping)] | None = None
    pd: dict[str, Gains] | None = None
    encoder: dict[str, Literal["motor", "link"]] | None = None
    contacts: Literal["auto", "all", "none"] | None = None

    def applied_to(self, rig: Rig) -> Rig:
        return rig.model_copy(update={key: value for key, value in self if value is not None})


class Condition(Section):
    """What is known to differ in some logs: parameter values, and these three keys."""

    rig: RigChanges = RigChanges()
    """How those logs were recorded, where that differs from the robot's `rig`."""
    model: str | None = None
    """Another model file, with the same joints, actuators, sensors and timestep."""
    weight: NonNegative = 1.0
    """Multiplies those logs' squared residuals. At 0 they are neither fitted nor judged."""
    values: dict[str, Number] = {}
    """By parameter name or pattern. They are written beside the other keys, and told from them by their dots."""
    fitted: dict[str, Parameter] = {}
    """Likewise, where an entry stands in place of the number. Such a value holds in those logs alone."""

    @classmethod
    def _expand(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        named = {key: value for key, value in data.items() if "." in str(key)}
        fitted = {key: value for key, value in named.items() if isinstance(value, dict)}
        values = {key: value for key, value in named.items() if key not in fitted}
        other_keys = {key: value for key, value in data.items() if key not in named}
        return {"values": values, "fitted": fitted} | other_keys


class TotalMass(Section):
    """What the whole robot weighs on scales, kg."""

    measured: Positive
    sigma: Positive
    """The standard deviation of `measured`."""


class Plugins(Section):
    """Each is `file.py:function`."""

    parameters: dict[str, str] = {}
    """By parameter name: a function that edits the model for a value of it."""
    transform: str | None = None
    controller: str | None = None


class Align(Section):
    """Tuning of the `align` stage."""

    gap: Positive | None = None
    """Seconds without a sample that end a segment. By default 5 sample periods, and at least 0.05 s."""
    remove_spikes: bool = True
    """Drop positions and velocities that leap away and straight back, and a second publisher's zeros."""
    remove_repeats: bool = True
    """Drop values that only repeat, because the logger ran faster than the sensor."""


class Identify(Section):
    """Tuning of the `identify` stage."""

    solver: Literal["auto", "least_squares", "cma"] = "auto"
    window: Positive | None = None
    """The longest window of the multiple shooting, s. By default the longest that the system predicts."""
    max_iterations: Annotated[int, Field(ge=1)] = 60
    """Per window length; for CMA-ES, generations."""
    seed: Annotated[int, Field(ge=0)] = 0
    """For CMA-ES."""
    friction: Literal["auto", "sticks", "creeps"] = "auto"
    """Whether dry friction holds a joint still, or is as the model has it. By default the data chooses."""
    feedback: Literal["auto"] | bool = "auto"
    """Whether the commands answer to the motion, and so cannot be replayed. By default the data tells."""
    residual: Annotated[Number, Field(gt=0, le=1)] | None = None
    """Learn a torque for what no parameter explains, of at most this share of the most that each motor gave."""

    @model_validator(mode="after")
    def _replayed_or_not(self) -> Self:
        if self.feedback is True and (self.solver != "auto" or self.window):
            raise ValueError("'solver' and 'window' are for a replay, which 'feedback: true' rules out. Keep one")
        return self


class Intervals(Section):
    """Tuning of the `intervals` stage."""

    min_blocks: Annotated[int, Field(ge=3)] = 6
    """With fewer independent stretches of data than this, no interval is given."""


class Ranges(Section):
    """Tuning of the `ranges` stage."""

    floor: NonNegative = 0.025
    """The least half-width of a fitted parameter's range, as a share of its value."""
    coverage: Annotated[Number, Field(gt=0, lt=1)] = 0.9
    """The share of fit samples that the 90% band is widened to hold."""
    samples: Annotated[int, Field(ge=20, le=1000)] = 39
    """Simulations behind a band. With 39, its edges are the second lowest and the second highest."""


class Verdict(Section):
    """The limits that a fit must meet to be accepted."""

    min_holdout_seconds: NonNegative = 1.0
    """The least held-out data that a verdict may rest on."""
    max_nrmse: Positive = 0.5
    """Held-out error beyond the noise, as a share of the signals' spread."""
    max_missing_share: Annotated[Number, Field(gt=0, le=1)] = 0.5
    """The share of the error that a parameter left out may remove."""
    horizon: Positive | None = None
    """Seconds that each held-out forecast runs. By default from the fit's windows."""
    max_bias: dict[str, Positive] = {}
    max_noise: dict[str, Positive] = {}
    max_correlated: dict[str, Positive] = {}
    max_correlation_time: dict[str, Positive] = {}
    max_autocorrelation: dict[str, Positive] = {}
    max_error: dict[str, Positive] = {}
    """These six map channel patterns to limits on the held-out diagnosis, in the channel's unit or seconds."""


class Excite(Section):
    """For `simtrue excite`. `max_force` is keyed by actuator patterns, and the other mappings by joint patterns."""

    centre: dict[str, Number] = {}
    """The pose to move about. By default the first keyframe, or the model's zero, moved off any stop."""
    reach: dict[str, Positive] = {}
    """How far a joint may go from the centre."""
    max_velocity: dict[str, Positive] = {}
    max_force: dict[str, Positive] = {}
    """Beside the model's own limits."""
    band: PositiveSpan = (0.2, 5.0)
    """The frequencies to excite, Hz."""
    noise: Positive = 5e-4
    """Of the position sensors, for the intervals to expect. A manifest's own figure replaces it."""


class Report(Section):
    video: bool = False
    """Embed a rendering of the held-out motion, with the nominal and the identified model laid over it."""


def _is_list_of_patterns(value: Any) -> bool:
    """YAML reads a log that is named by a number as an integer."""
    return isinstance(value, list) and len(value) > 0 and all(isinstance(item, str | int) for item in value)


def _as_holdout(value: Any) -> float | tuple[str, ...]:
    if _is_list_of_patterns(value):
        return _as_patterns(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1:
        return float(value)
    raise ValueError("must be a share from 0 to below 1, such as 0.3, or a list of log patterns, such as [test_*]")


def _as_patterns(value: Any) -> tuple[str, ...]:
    """Sorted, so that their order never matters."""
    patterns = value if isinstance(value, list) else [value]
    if not _is_list_of_patterns(patterns):
        raise ValueError("must be a log pattern, such as dog1/*, or a list of them")
    return tuple(sorted(map(str, patterns)))


def _as_auto(value: Any) -> bool | str | tuple[str, ...]:
    if isinstance(value, bool) or value == "plain":
        return value
    if isinstance(value, list) and all(isinstance(pattern, str) for pattern in value):
        return tuple(sorted(value))
    raise ValueError("must be true, plain, or a list of parameter patterns, such as [joint.*, body.*.mass]")


_Auto = Annotated[bool | Literal["plain"] | tuple[str, ...], BeforeValidator(_as_auto)]
_Holdout = Annotated[float | tuple[str, ...], BeforeValidator(_as_holdout)]
_LogPatterns = Annotated[tuple[str, ...], BeforeValidator(_as_patterns)]
_UnitName = Annotated[str, Field(min_length=1)]


class Robot(Section):
    """One robot's entry. Paths are relative to `params.yaml`."""

    model: str
    """An MJCF or URDF file."""
    logs: str
    """One Parquet file, or a folder of them."""
    parameters: dict[str, Parameter] = {}
    """By parameter name or pattern."""
    auto: _Auto = False
    """Choose what else to fit: from the whole catalogue, from what MJCF holds (`plain`), or from these patterns."""
    time: Time = Time()
    signals: dict[str, Signal] = {}
    """By channel name or pattern."""
    holdout: _Holdout = 0.3
    """What serves the verdict alone: a share of each log's tail, or patterns of whole logs."""
    conditions: dict[str, Condition] = {}
    """By log pattern."""
    rig: Rig = Rig()
    speed_loops: Annotated[dict[str, SpeedLoop], BeforeValidator(_as_mapping)] = {}
    """By actuator pattern: the model's motors that are really velocity servos."""
    total_mass: TotalMass | None = None
    """Motion tells only the ratios of masses, frictions and strengths. This sets their scale."""
    policy: str | None = None
    """The ONNX file that drove the logs with `input.vx`, `input.vy` and `input.wz`. The verdict then compares gaits."""
    plugins: Plugins = Plugins()
    fleet: dict[_UnitName, _LogPatterns] = {}
    """Several units of one design, each with its logs."""
    metadata: dict[str, JsonValue] = {}
    """Copied to the manifest and to MLflow."""
    align: Align = Align()
    identify: Identify = Identify()
    intervals: Intervals = Intervals()
    ranges: Ranges = Ranges()
    verdict: Verdict = Verdict()
    report: Report = Report()
    excite: Excite = Excite()

    @property
    def chooses(self) -> bool:
        """Whether `auto` is on. With an empty list it chooses no term, and still looks for disturbed stretches."""
        return self.auto is not False

    @property
    def of_contacts(self) -> list[str]:
        """The patterns under `parameters` and `auto` that name a property of a contact."""
        patterns = [*self.parameters, *(self.auto if isinstance(self.auto, list | tuple) else ())]
        return [pattern for pattern in patterns if pattern.startswith(("geom.", "pair."))]

    @model_validator(mode="after")
    def _something_to_fit(self) -> Self:
        if not self.parameters and not self.auto:
            raise ValueError("nothing says what to fit. Write `auto: true`, or list 'parameters'")
        return self
