"""An array namespace of `Scalar`s, under which an effect's own source is recorded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from simtrue.sim.compiled import scalars
from simtrue.sim.compiled.unsupported import Unsupported


def _comparison(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda a, b: ufunc(a, b, dtype=object)


class Tensor(np.ndarray):
    """NumPy's own comparisons would ask each entry for true or false."""

    __lt__ = _comparison(np.less)
    __le__ = _comparison(np.less_equal)
    __gt__ = _comparison(np.greater)
    __ge__ = _comparison(np.greater_equal)


def tensor(entries: Any) -> Tensor:
    return np.asarray(entries, object).view(Tensor)


def each_array(function: Callable[[Any], Any], state: Any) -> Any:
    """Of an effect's state, which is an array, None, or a tuple of states."""
    if isinstance(state, tuple):
        return getattr(state, "_make", tuple)([each_array(function, part) for part in state])
    return None if state is None else function(state)


def as_tensors(state: Any) -> Any:
    return each_array(tensor, state)


def _by_entry(function: Callable[..., Any], arguments: int = 1) -> Callable[..., Tensor]:
    ufunc = np.frompyfunc(function, arguments, 1)

    def apply(*arrays: Any, **options: Any) -> Tensor:
        if options:
            raise Unsupported(f"an effect passes {', '.join(options)} by keyword")
        return tensor(ufunc(*arrays))

    return apply


def _stack(arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
    return tensor(np.stack(arrays, axis))


def _concatenate(arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
    return tensor(np.concatenate(arrays, axis))


class _Namespace(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        raise Unsupported(f"an effect uses xp.{name}")


XP = _Namespace(
    abs=_by_entry(abs),
    sqrt=_by_entry(scalars.sqrt),
    exp=_by_entry(scalars.exp),
    tanh=_by_entry(scalars.tanh),
    sin=_by_entry(lambda x: scalars.sin_and_cos(x)[0]),
    cos=_by_entry(lambda x: scalars.sin_and_cos(x)[1]),
    zeros_like=_by_entry(lambda _: 0.0),
    minimum=_by_entry(scalars.minimum, 2),
    maximum=_by_entry(scalars.maximum, 2),
    clip=_by_entry(scalars.clip, 3),
    where=_by_entry(scalars.where, 3),
    stack=_stack,
    concatenate=_concatenate,
)
"""An effect that needs another function runs under NumPy, beside MuJoCo."""
