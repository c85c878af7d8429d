"""What one robot's entry in `params.yaml` may hold."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from simtrue.errors import suggest
from simtrue.settings.units import SIGNAL_UNITS, TIME_UNITS


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if not pair[0] < pair[1]:
        raise ValueError(f"{list(pair)} must be [low, high] with low below high")
    return pair


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _one_of(table: dict[str, float]) -> AfterValidator:
    def check(unit: str) -> str:
        if unit not in table:
            raise ValueError(f"unknown unit '{unit}'. {suggest(unit, table)}")
        return unit

    return AfterValidator(check)


Number = Annotated[float, BeforeValidator(_not_boolean)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Span = Annotated[tuple[Number, Number], AfterValidator(_ascending)]


class Section(BaseModel):
    """A mapping with known keys. An empty one may be written as nothing at all."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def _expand(cls, data: Any) -> Any:
        """The long form of a section's shorthand."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        data = cls._expand({} if data is None else data)
        if not isinstance(data, dict):
            return data
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in valid:
                raise UnknownKey(str(key), f"unknown key '{key}'. {suggest(str(key), valid)}")
        return {key: value for key, value in data.items() if value is not None}


class UnknownKey(ValueError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Time(Section):
    column: str = "time"
    unit: Annotated[str, _one_of(TIME_UNITS)] | None = None
    """Needed for integers that are not epoch times."""
    split_by: str | None = None
    """A column whose values cut a file into episodes."""

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"column": data} if isinstance(data, str) else data


class Signal(Section):
    column: str | None = None
    """By default the channel's own name."""
    unit: Annotated[str, _one_of(SIGNAL_UNITS)] | None = None
    scale: Number = 1.0
    offset: Number = 0.0
    """The value is the column in SI, times `scale`, plus `offset`."""
    weight: NonNegative = 1.0
    """Multiplies the channel's squared errors. At 0 it only helps to start windows."""
    index: Annotated[int, Field(ge=0)] | None = None
    """The entry to take from a column of lists."""
    span: Annotated[tuple[Number, Number] | None, Field(alias="from")] = None
    to: tuple[Number, Number] | Literal["range"] | None = None
    """Normalized values run over `from`, and stand for these; `range` is the joint's or the command's own."""
    time_offset: Number | Literal["auto"] = 0.0
    """Seconds to add to the stamps of a channel that has another clock."""

    @model_validator(mode="after")
    def _whole_mapping(self) -> Self:
        if (self.span is None) != (self.to is None) or (self.span and self.span[0] == self.span[1]):
            raise ValueError("'from' and 'to' go together, as in from: [-100, 100], to: range. Give both")
        return self

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"column": str(data)} if isinstance(data, str | int) else data


class Prior(Section):
    mean: Number | None = None
    """By default the model's value."""
    sigma: Positive


class Tie(Section):
    to: str
    scale: Number = 1.0


class Parameter(Section):
    bounds: Span | None = None
    scale_bounds: Span | None = None
    start: Number | None = None
    prior: Prior | None = None
    shared: bool = False
    tie: Tie | None = None
    measured: Number | None = None
    sigma: NonNegative | None = None
    fixed: Number | None = None
    randomize: Span | None = None
    adapt: Span | None = None
    reason: str | None = None
    unit: str | None = None
    """For `custom` parameters."""

    @property
    def fitted(self) -> bool:
        if self.bounds or self.scale_bounds or self.prior or self.tie or self.start is not None:
            return True
        return self.fixed is None and self.measured is None and not self.span

    @property
    def span(self) -> tuple[float, float] | None:
        """The range that the user asked for."""
        return self.randomize or self.adapt

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = {name for name, value in self if value is not None and value is not False} - {"reason", "unit"}
        allowed = {"fixed": set(), "measured": {"sigma"}, "tie": {"randomize", "adapt"}}
        for key, others in allowed.items():
            if key in given and (extra := sorted(given - others - {key})):
                raise ValueError(f"'{key}' cannot stand beside '{extra[0]}'. Keep one of them")
        for pair in (("bounds", "scale_bounds"), ("randomize", "adapt")):
            if given.issuperset(pair):
                raise ValueError(f"'{pair[0]}' cannot stand beside '{pair[1]}'. Keep one of them")
        if ("sigma" in given) != ("measured" in given):
            raise ValueError("'measured' and 'sigma' go together. Give both, or use 'fixed' for an exact value")
        return self


class Pose(Section):
    pos: tuple[Number, Number, Number] | None = None
    quat: tuple[Number, Number, Number, Number] | None = None


class Gains(Section):
    kp: NonNegative | None = None
    """N m/rad at the joint. May be left out when the log has `ctrl.<actuator>.kp`."""
    kd: NonNegative | None = None


def _as_mapping(names: Any) -> Any:
    names = [names] if isinstance(names, str) else names
    return {str(name): {} for name in names} if isinstance(names, list) else names


class Rig(Section):
    fix: Annotated[dict[str, Pose], BeforeValidator(_as_mapping)] = {}
    pd: dict[str, Gains] = {}


class Condition(Section):
    """What is known to differ in some logs: parameter values, and these two keys."""

    model: str | None = None
    weight: NonNegative = 1.0
    values: dict[str, Number] = {}

    @classmethod
    def _expand(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        values = {key: value for key, value in data.items() if "." in str(key)}
        return {"values": values} | {key: value for key, value in data.items() if key not in values}


class Plugins(Section):
    """Each is `file.py:function`."""

    parameters: dict[str, str] = {}
    transform: str | None = None
    controller: str | None = None


class Align(Section):
    gap: Positive | None = None
    """Seconds without a sample that end a segment. By default 5 sample periods, and at least 0.05 s."""
    remove_spikes: bool = True
    remove_repeats: bool = True


class Identify(Section):
    solver: Literal["auto", "least_squares", "cma"] = "auto"
    window: Positive | None = None
    """Seconds. By default the longest that the system predicts."""
    max_iterations: Annotated[int, Field(ge=1)] = 60
    """Per window length; for CMA-ES, generations."""
    seed: Annotated[int, Field(ge=0)] = 0


class Intervals(Section):
    min_blocks: Annotated[int, Field(ge=3)] = 6
    """With fewer independent stretches of data than this, no interval is given."""


class Ranges(Section):
    floor: NonNegative = 0.025
    """The least half-width of a fitted parameter's range, as a share of its value."""
    coverage: Annotated[Number, Field(gt=0, lt=1)] = 0.9
    """The share of fit samples that the 90% band is widened to hold."""
    samples: Annotated[int, Field(ge=20, le=1000)] = 39
    """Simulations behind a band. With 39, its edges are the second lowest and the second highest."""


class Verdict(Section):
    min_holdout_seconds: NonNegative = 1.0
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
    band: Annotated[tuple[Positive, Positive], AfterValidator(_ascending)] = (0.2, 5.0)
    """Hz."""
    noise: Positive = 5e-4
    """Of the position sensors, for the intervals to expect. A manifest's own figure replaces it."""


def _holdout(value: Any) -> Any:
    if isinstance(value, list) and value and all(isinstance(item, str | int) for item in value):
        return tuple(sorted(map(str, value)))
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1:
        return float(value)
    raise ValueError("must be a share from 0 to below 1, such as 0.3, or a list of log patterns, such as [test_*]")


def _as_patterns(value: Any) -> Any:
    wanted = value if isinstance(value, list) else [value]
    if not wanted or not all(isinstance(item, str | int) for item in wanted):
        raise ValueError("must be a log pattern, such as dog1/*, or a list of them")
    return tuple(sorted(map(str, wanted)))


class Report(Section):
    video: bool = False
    """Embed a rendering of the held-out motion, with the nominal and the identified model laid over it."""


class Robot(Section):
    model: str
    logs: str
    parameters: Annotated[dict[str, Parameter], Field(min_length=1)]
    time: Time = Time()
    signals: dict[str, Signal] = {}
    holdout: Annotated[float | tuple[str, ...], BeforeValidator(_holdout)] = 0.3
    conditions: dict[str, Condition] = {}
    rig: Rig = Rig()
    plugins: Plugins = Plugins()
    fleet: dict[Annotated[str, Field(min_length=1)], Annotated[tuple[str, ...], BeforeValidator(_as_patterns)]] = {}
    metadata: dict[str, JsonValue] = {}
    align: Align = Align()
    identify: Identify = Identify()
    intervals: Intervals = Intervals()
    ranges: Ranges = Ranges()
    verdict: Verdict = Verdict()
    report: Report = Report()
    excite: Excite = Excite()
