"""What `auto` chose, and the evidence for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from simtrue.model.structure import FilterNoise, Pool
from simtrue.names import ParameterName


@dataclass(frozen=True)
class Term:
    """One family of parameters, on some elements. `select.families` lists the families."""

    family: str
    elements: tuple[str, ...]
    shared: bool = False
    """Whether like elements have one value."""
    encoder: str = ""
    """For a gear: the side that is read, if that was chosen."""


@dataclass(frozen=True)
class Precedent:
    """An earlier choice, which stands unless more is clearly needed: the last fit's, or another unit's."""

    terms: tuple[Term, ...]
    values: dict[str, float]
    sticks: bool

    @classmethod
    def of(cls, manifest: Any) -> Precedent | None:
        selection = manifest["evidence"]["selection"]
        if selection is None:
            return None
        kept = [tried for tried in selection["terms"] if tried["kept"]]
        terms = tuple(Term(t["family"], tuple(t["elements"]), t["shared"], t["encoder"] or "") for t in kept)
        entries = manifest["parameters"]
        values = {name: entry["value"] for name, entry in entries.items() if entry["source"] == "estimated"}
        return cls(terms, values, manifest["structure"]["friction"] == "sticks")


@dataclass(frozen=True)
class Tried:
    term: Term
    kept: bool
    share: float | None
    """Of the cross-validated squared error without the term, the share that it removes. None for a basic one."""
    is_plain_only: bool = False
    """Whether it is fitted in the plain fit, to stand in for the effects."""


@dataclass(frozen=True)
class Equal:
    """Other terms, which follow the data as well as those that were chosen."""

    chosen: tuple[str, ...]
    other: tuple[str, ...]
    """These two are the parameters in which they differ."""
    shifts: dict[str, float]
    """From each value to what it would be."""


@dataclass(frozen=True)
class Stretch:
    log: str
    start: float
    end: float
    """Seconds since the log began."""


@dataclass(frozen=True)
class Selection:
    parameters: dict[str, Any]
    """Entries of `params.yaml`, beside the user's own."""
    encoder: dict[str, str]
    sticks: bool
    tried: tuple[Tried, ...]
    values: dict[str, float] = field(default_factory=dict)
    plain_values: dict[str, float] = field(default_factory=dict)
    """These two are where the fit and the plain fit start."""
    pools: dict[str, Pool] = field(default_factory=dict)
    filter: FilterNoise | None = None
    """Under feedback: the noise that the fit starts from."""
    equals: tuple[Equal, ...] = ()
    disturbed: tuple[Stretch, ...] = ()
    """Of the fit data. They are left out."""
    disturbed_share: float = 0.0
    surplus: tuple[Stretch, ...] = ()
    """What is skipped of long data."""
    errors: tuple[float, ...] = ()
    """The cross-validated NRMSE with the basic terms, and after each round."""
    seconds_of_data: float = 0.0
    folds: int = 0
    steps: int = 0
    seconds: float = 0.0

    @property
    def terms(self) -> tuple[Term, ...]:
        return tuple(tried.term for tried in self.tried if tried.kept)

    def as_precedent(self) -> Precedent:
        return Precedent(self.terms, self.values, self.sticks)

    def after(self, earlier: Selection) -> Selection:
        """In a fleet. A term that an earlier unit chose keeps its share from there."""
        shares = {tried.term.family: tried.share for tried in earlier.tried if tried.kept}
        tried = tuple(replace(each, share=shares.get(each.term.family, each.share)) for each in self.tried)
        return replace(self, tried=tried, equals=(*earlier.equals, *self.equals))

    def beside(self, earlier: Selection) -> Selection:
        """On another kind of log. What that kind does not have, such as a stand's tilt, stays as it was chosen."""
        chosen = {term.family for term in self.terms}
        properties = {ParameterName(key).on_all for key in self.parameters}
        only_earlier = {
            key: entry for key, entry in earlier.parameters.items() if ParameterName(key).on_all not in properties
        }
        lacking = tuple(tried for tried in earlier.tried if tried.kept and tried.term.family not in chosen)
        return replace(
            self,
            parameters=only_earlier | self.parameters,
            tried=lacking + self.after(earlier).tried,
            values=self.values | earlier.values,
            plain_values=self.plain_values | earlier.plain_values,
            pools=self.pools | earlier.pools,
            filter=earlier.filter,
            equals=(*earlier.equals, *self.equals),
            disturbed=(*earlier.disturbed, *self.disturbed),
            disturbed_share=max(earlier.disturbed_share, self.disturbed_share),
            surplus=(*earlier.surplus, *self.surplus),
            steps=earlier.steps + self.steps,
            seconds=earlier.seconds + self.seconds,
        )

    @classmethod
    def of_fleet(cls, units: Sequence[Selection]) -> Selection:
        """Their one choice, with the stretches of all."""
        return replace(
            units[0],
            disturbed=tuple(stretch for unit in units for stretch in unit.disturbed),
            disturbed_share=sum(unit.disturbed_share for unit in units) / len(units),
            surplus=tuple(stretch for unit in units for stretch in unit.surplus),
        )

    def for_unit(self, own: Selection) -> Selection:
        """A fleet's choice, with what one unit found for itself."""
        return replace(
            self,
            values=own.values,
            plain_values=self.plain_values | own.plain_values,
            pools=own.pools,
            filter=own.filter,
            disturbed=own.disturbed,
            disturbed_share=own.disturbed_share,
            surplus=own.surplus,
            steps=self.steps + own.steps,
            seconds=self.seconds + own.seconds,
        )
