"""What the schema is built from: a mapping with known keys, and checked numbers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from simtrue.errors import suggest


class UnknownKey(ValueError):
    """It carries the key, so that the message can name that key's line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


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
        """A key without a value takes its default."""
        data = cls._expand({} if data is None else data)
        if not isinstance(data, dict):
            return data
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in valid:
                raise UnknownKey(str(key), f"unknown key '{key}'. {suggest(str(key), valid)}")
        return {key: value for key, value in data.items() if value is not None}


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    low, high = pair
    if not low < high:
        raise ValueError(f"{list(pair)} must be [low, high] with low below high")
    return pair


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def unit_from(units: Mapping[str, float]) -> AfterValidator:
    """Refuses any other unit, and suggests the nearest."""

    def check(unit: str) -> str:
        if unit not in units:
            raise ValueError(f"unknown unit '{unit}'. {suggest(unit, units)}")
        return unit

    return AfterValidator(check)


Number = Annotated[float, BeforeValidator(_not_boolean)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Span = Annotated[tuple[Number, Number], AfterValidator(_ascending)]
PositiveSpan = Annotated[tuple[Positive, Positive], AfterValidator(_ascending)]
