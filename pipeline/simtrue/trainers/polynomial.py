"""Sums of products of parameters. Fed to the catalogue in place of numbers, they record what it would compute."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

Product = tuple[tuple[str, int], ...]
"""Names with their powers."""


@dataclass(frozen=True)
class Polynomial:
    terms: dict[Product, float]

    @classmethod
    def of(cls, value: Polynomial | str | float) -> Polynomial:
        """A string is a parameter's name."""
        if isinstance(value, Polynomial):
            return value
        return cls({((value, 1),): 1.0} if isinstance(value, str) else {(): float(value)} if value else {})

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(name for product in self.terms for name, _ in product)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return sum(k * math.prod(values[n] ** power for n, power in product) for product, k in self.terms.items())

    def code(self) -> str:
        """Python, in terms of a mapping `p`."""
        parts = []
        for product, k in self.terms.items():
            factors = [f"p[{name!r}]" + f" ** {power}" * (power != 1) for name, power in product]
            parts.append(" * ".join([repr(k)] * (k != 1 or not factors) + factors))
        return " + ".join(parts) or "0.0"

    def __add__(self, other: Polynomial | float) -> Polynomial:
        terms = dict(self.terms)
        for product, k in Polynomial.of(other).terms.items():
            terms[product] = terms.get(product, 0.0) + k
        return Polynomial({product: k for product, k in terms.items() if k})

    def __mul__(self, other: Polynomial | float) -> Polynomial:
        total = Polynomial({})
        for left, a in self.terms.items():
            for right, b in Polynomial.of(other).terms.items():
                total += Polynomial({tuple(sorted(left + right)): a * b})
        return total

    def __neg__(self) -> Polynomial:
        return self * -1.0

    def __sub__(self, other: Polynomial | float) -> Polynomial:
        return self + -other

    def __rsub__(self, other: float) -> Polynomial:
        return -self + other

    def __truediv__(self, other: Polynomial | float) -> Polynomial:
        [(product, k)] = Polynomial.of(other).terms.items()
        return self * Polynomial({tuple((name, -power) for name, power in product): 1 / k})

    def __rtruediv__(self, other: float) -> Polynomial:
        return Polynomial.of(other) / self

    def __ge__(self, floor: float) -> bool:
        """The catalogue only compares a value to keep it off 0, which MuJoCo does as well."""
        return True

    __radd__, __rmul__ = __add__, __mul__
