"""Numbers that record what is computed from them.

Each stands for one number in each of several simulations, so code that uses them cannot branch: it calls `where`.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from simtrue.sim.compiled.unsupported import Unsupported

_SERIES_TERMS = 9
"""Of the sine's and the cosine's. Up to π / 4, the next one is below the rounding error."""
_counter = itertools.count()


class Scalar:
    __slots__ = ("arguments", "is_flag", "operation", "order", "varies")

    def __init__(self, operation: str, *arguments: Number, varies: bool = False, is_flag: bool = False) -> None:
        self.operation = operation
        self.arguments = arguments
        self.is_flag = is_flag
        """Whether it is true or false. In arithmetic, that is 1 or 0."""
        self.varies: bool = varies or any(each.varies for each in arguments if isinstance(each, Scalar))
        """Whether it changes from step to step."""
        self.order = next(_counter)

    def __bool__(self) -> bool:
        raise Unsupported("an effect branches on a number")

    def _refuse(self, *_: Any) -> Any:
        raise Unsupported("an effect uses an operator that compiled code lacks")

    __float__ = __int__ = __mod__ = __rmod__ = __floordiv__ = __rfloordiv__ = __xor__ = __rxor__ = _refuse

    def __add__(self, other: Any) -> Any:
        return self if _is(other, 0) else _arithmetic("add", self, other)

    def __sub__(self, other: Any) -> Any:
        return self if _is(other, 0) else _arithmetic("subtract", self, other)

    def __rsub__(self, other: Any) -> Any:
        return _arithmetic("subtract", other, self)

    def __mul__(self, other: Any) -> Any:
        if _is(other, 0):
            return 0.0
        return _number(self) if _is(other, 1) else _arithmetic("multiply", self, other)

    def __truediv__(self, other: Any) -> Any:
        if isinstance(other, Scalar) and self.varies and not other.varies:  # so the division is done only once
            return self * (1 / other)
        return _arithmetic("divide", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _arithmetic("divide", other, self)

    def __pow__(self, power: Any) -> Any:
        return self * self if _is(power, 2) else _arithmetic("power", self, power)

    def __rpow__(self, base: Any) -> Any:
        return _arithmetic("power", base, self)

    def __neg__(self) -> Scalar:
        return Scalar("negate", _number(self))

    def __abs__(self) -> Scalar:
        return Scalar("abs", _number(self))

    def __lt__(self, other: Any) -> Any:
        return _arithmetic("less", self, other, is_flag=True)

    def __le__(self, other: Any) -> Any:
        return _arithmetic("at_most", self, other, is_flag=True)

    def __gt__(self, other: Any) -> Any:
        return _arithmetic("less", other, self, is_flag=True)

    def __ge__(self, other: Any) -> Any:
        return _arithmetic("at_most", other, self, is_flag=True)

    def __eq__(self, other: object) -> Any:
        return _arithmetic("equal", self, other, is_flag=True)

    def __and__(self, other: Any) -> Any:
        return Scalar("and", _flag(self), _flag(other), is_flag=True) if isinstance(other, Scalar) else other and self

    def __or__(self, other: Any) -> Any:
        return Scalar("or", _flag(self), _flag(other), is_flag=True) if isinstance(other, Scalar) else other or self

    def __invert__(self) -> Scalar:
        return Scalar("not", _flag(self), is_flag=True)

    __radd__ = __add__
    __rmul__ = __mul__
    __rand__ = __and__
    __ror__ = __or__


Number = Any
"""A `Scalar`, or a plain number."""


def where(condition: Number, if_true: Number, if_false: Number) -> Number:
    if not isinstance(condition, Scalar):
        return if_true if condition else if_false
    return Scalar("select", _flag(condition), _number(if_true), _number(if_false))


def minimum(a: Number, b: Number) -> Number:
    return where(a < b, a, b)


def maximum(a: Number, b: Number) -> Number:
    return where(a > b, a, b)


def clip(x: Number, low: Number, high: Number) -> Number:
    x = x if low is None else maximum(low, x)  # in this order, NaN stays NaN
    return x if high is None else minimum(high, x)


def sqrt(x: Number) -> Scalar:
    return Scalar("sqrt", _number(x))


def exp(x: Number) -> Scalar:
    return Scalar("exp", _number(x))


def tanh(x: Number) -> Number:
    return 1 - 2 / (exp(2 * x) + 1)


def sin_and_cos(angle: Number) -> tuple[Number, Number]:
    """By the series of a quarter of the angle, doubled twice. The C library's would take as long as all the rest."""
    turns = Scalar("round", _number(angle) * (0.5 / math.pi))
    x = (angle - 2 * math.pi * turns) * 0.25
    square = x * x
    sin = cos = 0.0
    for k in reversed(range(_SERIES_TERMS)):
        sin = sin * square + (-1) ** k / math.factorial(2 * k + 1)
        cos = cos * square + (-1) ** k / math.factorial(2 * k)
    sin = sin * x
    for _ in range(2):
        sin, cos = 2 * sin * cos, 1 - 2 * sin * sin
    return sin, cos


def _arithmetic(operation: str, a: Any, b: Any, is_flag: bool = False) -> Any:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return NotImplemented  # the array then does it for each entry
    return Scalar(operation, _number(a), _number(b), is_flag=is_flag)


def _is(x: Any, number: float) -> bool:
    return isinstance(x, int | float) and x == number


def _number(x: Number) -> Number:
    if not isinstance(x, Scalar):
        return float(x)
    return Scalar("select", x, 1.0, 0.0) if x.is_flag else x


def _flag(x: Scalar) -> Scalar:
    return x if x.is_flag else ~(x == 0)
