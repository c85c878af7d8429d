"""A program: calls of kernels, in phases that are each repeated for some steps, and the arrays that they use.

A number is known by its slot. Arguments and results are slots, or arrays, tuples and dicts of them. What does not
change from step to step is computed once for each simulation.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simtrue import threads
from simtrue.arrays import Array
from simtrue.sim.compiled import kernels
from simtrue.sim.compiled.kernels import LANES, SLOT_BYTES, Kernel
from simtrue.sim.compiled.scalars import Scalar
from simtrue.sim.compiled.streams import Streams
from simtrue.sim.compiled.unsupported import Unsupported

Slots = Any
_Run = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_CALLS_TO_NUMBERS = 10
"""A call takes about as long as NumPy does for so many numbers."""
_compiled: dict[Hashable, tuple[Kernel, Hashable, list[bool]]] = {}
"""Also each one's structure of results, and which of them vary."""


@dataclass
class _Phase:
    has_steps: bool
    """Whether its arrays are (simulation, step, entry), and not (simulation, entry)."""
    calls: list[tuple[int, int, bool]] = field(default_factory=list)
    """The addresses of a kernel and of its operands, and whether its results may be held."""
    reads: Streams = field(default_factory=Streams)
    writes: Streams = field(default_factory=Streams)


class Program:
    def __init__(self) -> None:
        self._varies: list[bool] = []
        self._constants: dict[float, int] = {}
        self._operands: list[Array] = []
        self._setup = self._phase = _Phase(False)
        self._phases = {"setup": self._setup}
        self._may_be_held = False

    @property
    def parameters(self) -> frozenset[str]:
        """The arrays that are read once."""
        return frozenset(self._setup.reads.arrays)

    def begin(self, phase: str, has_steps: bool = False) -> None:
        """All that varies goes to this phase from now on. Arrays are read before its calls, and written after them."""
        self._phase = self._phases[phase] = _Phase(has_steps)

    @contextmanager
    def slowly_changing(self) -> Iterator[None]:
        """The results of the calls within may be held over some steps."""
        self._may_be_held = True
        yield
        self._may_be_held = False

    def constant(self, numbers: Any) -> Slots:
        def slot(number: float) -> int:
            if number not in self._constants:
                [self._constants[number]] = self._new([False])
            return self._constants[number]

        return _mapped(slot, numbers)

    def parameter(self, array: str, entries: Any) -> Slots:
        """Of a (simulation, entry), or of one row for all."""
        return _mapped(lambda entry: self._read(self._setup, array, entry, False), entries)

    def read(self, array: str, entries: Any) -> Slots:
        return _mapped(lambda entry: self._read(self._phase, array, entry, True), entries)

    def write(self, array: str, slots: Slots, entries: Array | None = None) -> None:
        """They fill these entries, or else all in order. It is skipped if `run` gets no such array."""
        leaves = _leaves(slots)
        for entry, slot in zip(range(len(leaves)) if entries is None else entries.tolist(), leaves, strict=True):
            self._phase.writes.add(slot, array, entry)

    def unset(self, like: Any) -> Slots:
        """For a call to write `into`."""
        return _mapped(lambda _: self._new([True])[0], like)

    def variables(self, initial: Slots) -> Slots:
        """Copies that a later call may write `into`."""

        def copied(slot: int) -> int:
            copy = self.unset(slot)
            self.call(_same, slot, into=copy)
            return copy

        return _mapped(copied, initial)

    def call(
        self, function: Callable[..., Any], *arguments: Slots, into: Slots = None, repeats: bool = False, **static: Any
    ) -> Slots:
        """The function gets `Scalar`s in place of the slots, and `static` as it is. See `kernels.compiled`."""
        slots = _leaves(arguments)
        varying = tuple(self._varies[slot] for slot in slots)
        structure = _structure(arguments)
        key = (function, structure, varying, into is None, repeats, *static.items())
        if key not in _compiled:
            inputs = [Scalar("input", varies=each) for each in varying]
            results = function(*_filled(structure, iter(inputs), object), **static)
            outputs = _leaves(results)
            kernel = kernels.compiled(inputs, outputs, into is not None, repeats)
            _compiled[key] = kernel, _structure(results), [kernels.varies(each) for each in outputs]
        kernel, of_results, results_vary = _compiled[key]

        targets = self._new(results_vary) if into is None else _leaves(into)
        if len(targets) != len(results_vary):
            raise Unsupported("an effect changes the shape of its state")
        operands = SLOT_BYTES * np.array([*slots, *targets, *self._new([False] * kernel.handed_over)], np.int64)
        self._operands.append(operands)
        for phase, address in ((self._setup, kernel.once), (self._phase, kernel.each_step)):
            phase.calls += [(address, operands.ctypes.data, self._may_be_held)] if address else []
        return _filled(of_results, iter(targets), int)

    def run(self, size: int, arrays: Mapping[str, Array], steps: Mapping[str, int], hold: int = 1) -> None:
        """For `size` simulations. A phase that is not among `steps` has one.

        What is `slowly_changing` is computed at every `hold`-th step, which is a power of 2.
        """
        phases, tables = self._phases_on(size, arrays, steps, hold)

        def run_part(part: tuple[int, int]) -> None:
            work = self._work()
            _run()(work.ctypes.data, tables[-1].ctypes.data, len(phases), part[0], min(part[1], size) - 1)

        blocks = -(-size // LANES)
        edges = LANES * np.unique(np.linspace(0, blocks, threads.count() + 1).round().astype(int))
        parts = list(itertools.pairwise(edges.tolist()))
        calls_in_all = blocks * sum(length * count for _, length, count in phases)
        threads.each(run_part, parts, _CALLS_TO_NUMBERS * calls_in_all // len(parts))

    def bound(self, size: int, arrays: Mapping[str, Array]) -> Callable[[], None]:
        """For many runs of one step on the same arrays, each of which then costs about a microsecond to start."""
        phases, tables = self._phases_on(size, arrays, {}, 1)
        work = self._work()
        run = functools.partial(_run(), work.ctypes.data, tables[-1].ctypes.data, len(phases), 0, size - 1)
        run.owns = (self, dict(arrays), tables, work)  # type: ignore[attr-defined]
        return run

    def _phases_on(
        self, size: int, arrays: Mapping[str, Array], steps: Mapping[str, int], hold: int
    ) -> tuple[list[tuple[int, int, int]], list[Array]]:
        """The driver's phases; and the tables that it knows only by their addresses, with that of the phases last."""
        tables: list[Array] = []

        def address_of(rows: Any) -> int:
            tables.append(np.asarray(rows, np.int64))
            return tables[-1].ctypes.data

        driver = kernels.driver()
        phases = []
        for name, phase in self._phases.items():
            count = steps.get(name, 1)
            rows = (size, count) if phase.has_steps else (size,)
            reads = phase.reads.operands(arrays, rows, is_read=True)
            writes = phase.writes.operands(arrays, rows, is_read=False)
            calls = [(driver["read"], address_of(reads), 0)] if reads[0] else []
            calls += [(kernel, operands, may_be_held * (hold - 1)) for kernel, operands, may_be_held in phase.calls]
            calls += [(driver["write"], address_of(writes), 0)] if writes[0] else []
            phases += [(address_of(calls), len(calls), count)] if calls and count else []
        address_of(phases)
        return phases, tables

    def _work(self) -> Array:
        """(slot, lane), at an address that vector instructions accept."""
        spare = np.zeros((len(self._varies) + 1) * LANES)
        work = spare[-spare.ctypes.data % SLOT_BYTES // spare.itemsize :][: len(self._varies) * LANES].reshape(
            -1, LANES
        )
        work[list(self._constants.values())] = np.array(list(self._constants))[:, None]
        return work

    def _read(self, phase: _Phase, array: str, entry: int, varies: bool) -> int:
        [slot] = self._new([varies])
        phase.reads.add(slot, array, entry)
        return slot

    def _new(self, varying: list[bool]) -> list[int]:
        self._varies += varying
        return list(range(len(self._varies) - len(varying), len(self._varies)))


def _run() -> Callable[..., None]:
    return _Run(kernels.driver()["run"])


def _same(number: Scalar) -> Scalar:
    return number


def _mapped(function: Callable[[Any], int], tree: Any) -> Slots:
    return _filled(_structure(tree), map(function, _leaves(tree)), int)


def _leaves(tree: Any) -> list[Any]:
    if isinstance(tree, np.ndarray):
        return list(tree.ravel().tolist())
    if isinstance(tree, dict | tuple | list):
        return [leaf for part in (tree.values() if isinstance(tree, dict) else tree) for leaf in _leaves(part)]
    return [] if tree is None else [tree]


def _structure(tree: Any) -> Any:
    """A kind, and its shape or its parts."""
    if isinstance(tree, np.ndarray):
        return np.ndarray, tree.shape
    if isinstance(tree, dict):
        return dict, tuple((key, _structure(part)) for key, part in tree.items())
    if isinstance(tree, tuple | list):
        return type(tree), tuple(map(_structure, tree))
    return (None if tree is None else Scalar), ()


def _filled(structure: Any, leaves: Iterator[Any], dtype: type) -> Any:
    kind, parts = structure
    if kind is None or kind is Scalar:
        return None if kind is None else next(leaves)
    if kind is np.ndarray:
        return np.fromiter(leaves, dtype, int(np.prod(parts))).reshape(parts)
    if kind is dict:
        return {key: _filled(part, leaves, dtype) for key, part in parts}
    return getattr(kind, "_make", kind)([_filled(part, leaves, dtype) for part in parts])
