"""`manifest.json`, read."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.manifest.distribution import Distribution
from simtrue.manifest.upgrade import FORMAT, upgrade

if TYPE_CHECKING:
    import pandas

_TABLE_KEYS = ("unit", "source", "treatment", "nominal", "value", "determined")


class Manifest(Mapping[str, Any]):
    """The JSON document as a read-only mapping, with its main parts as attributes."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document
        self.robot: str = document["robot"]
        self.verdict: dict[str, Any] = document["verdict"]
        self.accepted: bool = self.verdict["accepted"]
        self.grade: str | None = self.verdict["grade"]
        """`good`, `caution` or `rejected`. None for an accepted fit from before the grades, which could be either."""
        self.findings: list[dict[str, Any]] = document["findings"]
        self.parameters: dict[str, dict[str, Any]] = document["parameters"]

    def __getitem__(self, key: str) -> Any:
        return self._document[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._document)

    def __len__(self) -> int:
        return len(self._document)

    @property
    def warnings(self) -> list[dict[str, Any]]:
        """The findings whose severity is `warning`, the likeliest cause first."""
        return [finding for finding in self.findings if finding["severity"] == "warning"]

    @property
    def has_effects(self) -> bool:
        """Whether the fit has effects that MJCF cannot hold, so that `model.xml` is the `plain` one."""
        return self["plain_distribution"] is not None

    @property
    def plain(self) -> Manifest:
        """The best fit that MJCF can hold, with its own values and ranges: for a trainer that runs no effects."""
        if not self.has_effects:
            return self
        parameters = {
            name: entry | {"value": entry["plain_value"], "range": entry["plain_range"], "interval": None}
            for name, entry in self.parameters.items()
            if entry["plain_value"] is not None
        }
        laws = {"distribution": self["plain_distribution"], "plain_distribution": None}
        structure = self["structure"] | {"residuals": {}, "encoder": {}}
        return Manifest(self._document | laws | {"parameters": parameters, "structure": structure})

    def table(self) -> pandas.DataFrame:
        """A row per parameter, by name. The ends of an interval or a range that it lacks are NaN."""
        import pandas  # loading and sampling need only NumPy

        def row(entry: dict[str, Any]) -> dict[str, Any]:
            spans = {key: entry[key] or (np.nan, np.nan) for key in ("interval", "range")}
            ends = {
                f"{key}_{end}": x for key, span in spans.items() for end, x in zip(("low", "high"), span, strict=True)
            }
            return {key: entry[key] for key in _TABLE_KEYS} | ends | {"reason": entry["reason"]}

        return pandas.DataFrame(map(row, self.parameters.values()), pandas.Index(self.parameters, name="parameter"))

    def sample(self, n: int, seed: int | None = None) -> dict[str, Array]:
        """Draw `n` parameter sets from the training distribution, as an array per name.

        Draws keep the correlations, stay inside the ranges, and give only physical bodies.
        """
        return self.law.sample(n, np.random.default_rng(seed))

    @property
    def law(self) -> Distribution:
        """The training distribution. A rejected fit has none, and raises `InputError`."""
        if not self.accepted:
            failed = "; ".join(check["detail"] for check in self.verdict["checks"] if not check["passed"])
            raise InputError(f"The fit of {self.robot} was rejected, so it has no ranges to train over. {failed}")
        return Distribution.from_json(self["distribution"], self.parameters)


def load(path: str | PathLike[str]) -> Manifest:
    """Read a `manifest.json`, or the one in a robot's results folder."""
    file = Path(path)
    if file.is_dir():
        file = file / "manifest.json"
    try:
        document = json.loads(file.read_bytes())
        if document["format"] > FORMAT:
            raise InputError(f"{file} has format {document['format']}, and this simtrue reads {FORMAT}. Upgrade it.")
        upgrade(document)
        return Manifest(document)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file} is no manifest ({type(error).__name__}: {error}). Write one with `simtrue fit`."
        ) from None
