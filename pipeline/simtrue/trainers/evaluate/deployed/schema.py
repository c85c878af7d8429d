"""The policy's YAML file. `docs/training.md` describes each key."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from simtrue.errors import InputError
from simtrue.settings import document
from simtrue.settings.project import explain
from simtrue.settings.section import NonNegative, Number, Positive, Section

_LONGEST = 1000
"""Steps of history, or of a chunk."""
_OF_THE_BASE = ("angular_velocity", "linear_velocity", "gravity")
_PER_JOINT = ("joint_position", "joint_velocity", "last_action", "goal")

S = TypeVar("S", bound=Section)
Numbers = Number | tuple[Number, ...]
"""One for all entries, or one each."""
ByJoint = Numbers | dict[str, Number]
Steps = Annotated[int, Field(ge=1, le=_LONGEST)]


class Term(Section):
    """It is (value - offset) × scale."""

    term: Literal[
        "joint_position",
        "joint_velocity",
        "last_action",
        "angular_velocity",
        "linear_velocity",
        "gravity",
        "command",
        "goal",
        "clock",
        "sensor",
        "constant",
    ]
    scale: ByJoint = 1.0
    offset: ByJoint = 0.0
    within: tuple[Number, Number] | None = None
    """What the value is clipped to, before that."""
    history: Steps | None = None
    """How many of the history's steps it has, the newest. By default, all."""
    input: str | None = None
    """The network's input that it belongs to, if there are several."""
    name: str | None = None
    """Of a sensor."""
    site: str | None = None
    """Of the base's velocity or of gravity: where it is measured, and in whose axes. By default, the base's own."""
    joints: tuple[str, ...] = ()
    """Of a term with an entry per joint: the names or patterns of those that it has. By default, all."""
    period: Positive | None = None
    """Of a clock, which is the sines of its phases and their cosines."""
    phases: Annotated[tuple[Number, ...], Field(min_length=1)] = (0.0,)
    """Those at the start, in cycles. A gait has one per leg."""
    first: Literal["sin", "cos"] = "sin"
    value: tuple[Number, ...] = ()
    """Of a constant."""

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"term": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _keys_suit_the_term(self) -> Self:
        if self.site and self.term not in _OF_THE_BASE:
            raise ValueError(f"{self.term} has no site. Remove it")
        names_joints = self.joints or isinstance(self.scale, dict) or isinstance(self.offset, dict)
        if names_joints and self.term not in _PER_JOINT:
            raise ValueError(f"{self.term} has no entry per joint. Name no joints in it")
        return self


class History(Section):
    steps: Steps = 1
    order: Literal["by_step", "by_term"] = "by_step"
    newest: Literal["last", "first"] = "last"
    start: Literal["repeated", "zeros"] = "repeated"

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"steps": data} if isinstance(data, int | str) else data


class Action(Section):
    """The command is offset + scale × clip(output)."""

    scale: ByJoint = 1.0
    offset: ByJoint | None = None
    """By default, the default pose."""
    clip: Positive | None = None
    chunk: Steps = 1
    output: str | None = None
    """By default, the network's first."""


class Aim(Section):
    command: dict[Literal["vx", "vy", "wz"], tuple[Number, Number]] = Field(default_factory=dict)
    goal: dict[str, tuple[Number, Number]] = Field(default_factory=dict)
    min_height: Number | None = None
    max_tilt: Positive | None = None
    max_error: Positive | None = None
    settle: NonNegative = 1.0
    """Seconds before `max_error` applies."""
    inputs: dict[str, Number] = Field(default_factory=dict)


class ServoGains(Section):
    """Those that the robot will run with. By default, those that it was logged with."""

    kp: ByJoint | None = None
    kd: ByJoint | None = None


class Loading(Section):
    """What is needed before the network is opened."""

    onnx: str | None = None
    rate: Positive | None = None


class Deployment(Loading):
    gains: ServoGains | None = None
    joints: tuple[str, ...] = ()
    default_pose: ByJoint = 0.0
    observation: Annotated[tuple[Term, ...], Field(min_length=1)]
    clip: Positive | None = None
    history: History = History()
    memory: dict[str, str] = Field(default_factory=dict)
    """For a recurrent network: each input, and the output that feeds it."""
    action: Action = Action()
    task: Aim = Aim()


def read(file: Path) -> dict[str, Any] | None:
    """None if there is no such file."""
    return _keys(document.parse(file, str(file)), str(file)) if file.is_file() else None


def from_bytes(content: bytes | None, file: str) -> dict[str, Any] | None:
    return None if content is None else _keys(document.parse_bytes(content, file), file)


def _keys(parsed: Any, file: str) -> dict[str, Any]:
    try:
        keys = document.plain(parsed, file)
    except RecursionError:
        raise InputError(f"{file}: an alias holds itself. Write it out.") from None
    if not isinstance(keys, dict):
        raise InputError(
            f"{file} holds no keys. Write there what the policy observes and commands: see docs/training.md."
        )
    return keys


def loading(written: Mapping[str, Any] | None, file: str) -> Loading:
    return validated(
        {key: value for key, value in (written or {}).items() if key in Loading.model_fields}, file, Loading
    )


def validated(keys: Mapping[str, Any], file: str, section: type[S] = Deployment) -> S:  # type: ignore[assignment]
    try:
        return section.model_validate(keys)
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(key) for key in first["loc"] if "[" not in str(key)]  # without the names of a union's members
        raise InputError(f"{', '.join(filter(None, [file, '.'.join(path)]))}: {explain(first)}") from None
