"""From recorded `Scalar`s to machine code. This is the only user of LLVM, which comes inside the llvmlite package."""

from __future__ import annotations

import functools
import string
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from simtrue.sim.compiled.scalars import Number, Scalar

LANES = 4
"""Simulations that one instruction works on."""
SLOT_BYTES = 8 * LANES

_NUMBERS = f"<{LANES} x double>"
_FLAGS = f"<{LANES} x i1>"
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "exp": "exp", "round": "rint"}
_INSTRUCTIONS = {
    "add": "fadd contract {N} {0}, {1}",
    "subtract": "fsub contract {N} {0}, {1}",
    "multiply": "fmul contract {N} {0}, {1}",
    "divide": "fdiv {N} {0}, {1}",
    "negate": "fneg {N} {0}",
    "less": "fcmp olt {N} {0}, {1}",
    "at_most": "fcmp ole {N} {0}, {1}",
    "equal": "fcmp oeq {N} {0}, {1}",
    "and": "and {F} {0}, {1}",
    "or": "or {F} {0}, {1}",
    "not": "xor {F} {0}, splat (i1 true)",
    "select": "select {F} {0}, {N} {1}, {N} {2}",
    "power": "call {N} @llvm.pow({N} {0}, {N} {1})",
    **{name: f"call {{N}} @llvm.{intrinsic}({{N}} {{0}})" for name, intrinsic in _INTRINSICS.items()},
}


@dataclass(frozen=True)
class Kernel:
    """Its operands are the slots of its inputs, of its outputs, and of what `once` hands to `each_step`."""

    once: int | None
    """The address of the code for all that does not vary."""
    each_step: int | None
    handed_over: int


def compiled(inputs: Sequence[Scalar], outputs: Sequence[Number], in_place: bool, repeats: bool) -> Kernel:
    """The outputs of a kernel that works `in_place` may have its inputs' slots.

    One that `repeats` runs again for as long as its first output is not 0, in some simulation.
    """
    places = {id(each): k for k, each in enumerate(inputs)}
    stores = [(len(inputs) + k, each + 0.0 if _is_plain(each) else 1 * each) for k, each in enumerate(outputs)]
    each_step = [(place, each) for place, each in stores if in_place or varies(each)]
    once = [(place, each) for place, each in stores if not (in_place or varies(each))]

    needed = _ancestry([each for _, each in each_step], of_steps=True)
    handed = [each for each in needed if not each.varies and id(each) not in places]
    handed_at = list(enumerate(handed, len(inputs) + len(outputs)))
    functions = {
        "once": _Function(places).storing([*once, *handed_at]),
        "each_step": _Function(places | {id(each): place for place, each in handed_at}).storing(
            each_step, in_place, repeats
        ),
    }
    addresses = _addresses({name: body for name, body in functions.items() if body})
    return Kernel(addresses.get("once"), addresses.get("each_step"), len(handed))


def varies(number: Number) -> bool:
    return isinstance(number, Scalar) and number.varies


def _is_plain(number: Number) -> bool:
    return not isinstance(number, Scalar)


def _ancestry(numbers: Sequence[Number], of_steps: bool = False, known: Any = ()) -> list[Scalar]:
    """They and all that they follow from, in the order of computing. `of_steps` stops at what does not vary."""
    found: dict[int, Scalar] = {}
    waiting = list(numbers)
    while waiting:
        number = waiting.pop()
        if isinstance(number, Scalar) and id(number) not in found and id(number) not in known:
            found[id(number)] = number
            is_end = of_steps and not number.varies and not number.is_flag  # a slot cannot hold a flag
            waiting += () if is_end else number.arguments
    return sorted((each for each in found.values() if not (of_steps and each.is_flag)), key=lambda each: each.order)


class _Function:
    """The body of one function, in LLVM's assembly language."""

    def __init__(self, places: dict[int, int]) -> None:
        """`places` has the operand of each scalar that is loaded and not computed."""
        self._places = places
        self._lines: list[str] = []
        self._loaded: set[int] = set()

    def storing(self, stores: Sequence[tuple[int, Number]], in_place: bool = False, repeats: bool = False) -> str:
        if not stores:
            return ""
        waiting: dict[int, list[int]] = {}
        for place, number in stores:
            waiting.setdefault(id(number), []).append(place)
        for scalar in _ancestry([number for _, number in stores], known=self._places):
            arguments = [self._name(argument) for argument in scalar.arguments]
            self._lines.append(
                f"%s{scalar.order} = " + _INSTRUCTIONS[scalar.operation].format(*arguments, N=_NUMBERS, F=_FLAGS)
            )
            for place in () if in_place else waiting.pop(id(scalar), ()):  # at once, which frees its register
                self._store(place, f"%s{scalar.order}")
        for place, name in [(place, self._name(number)) for place, number in stores if id(number) in waiting]:
            self._store(place, name)
        end = self._branch_back(stores[0][1]) if repeats else "br label %done"
        return "\n".join(["br label %body", "body:", *self._lines, end, "done:", "ret void"])

    def _branch_back(self, again: Number) -> str:
        return (
            f"%again = fcmp one {_NUMBERS} {self._name(again)}, zeroinitializer\n"
            f"%any = call i1 @llvm.vector.reduce.or({_FLAGS} %again)\n"
            "br i1 %any, label %body, label %done"
        )

    def _name(self, number: Number) -> str:
        if _is_plain(number):
            return f"splat (double 0x{struct.pack('>d', number).hex()})"
        if id(number) in self._places and id(number) not in self._loaded:
            self._loaded.add(id(number))
            slot = self._slot(self._places[id(number)])
            self._lines.append(f"%s{number.order} = load {_NUMBERS}, ptr {slot}, align {SLOT_BYTES}")
        return f"%s{number.order}"

    def _store(self, place: int, name: str) -> None:
        slot = self._slot(place)
        self._lines.append(f"store {_NUMBERS} {name}, ptr {slot}, align {SLOT_BYTES}")

    def _slot(self, place: int) -> str:
        self._lines += [
            f"%operand{place} = getelementptr i64, ptr %operands, i64 {place}",
            f"%place{place} = load volatile i64, ptr %operand{place}",
            f"%slot{place} = getelementptr i8, ptr %work, i64 %place{place}",
        ]
        return f"%slot{place}"


def _addresses(bodies: dict[str, str]) -> dict[str, int]:
    header = "(ptr %work, ptr %operands, i64 %first, i64 %last, i64 %k) nounwind"
    text = "\n".join(f"define void @{name}{header} {{\n{body}\n}}" for name, body in bodies.items())
    return _loaded(text, tuple(bodies))


@functools.cache
def driver() -> dict[str, int]:
    """The addresses of `run`, `read` and `write`."""
    template = string.Template(resources.files(__package__).joinpath("driver.ll").read_text())
    return _loaded(template.substitute(LANES=LANES), ("run", "read", "write"))


_kept: list[object] = []
"""Code is freed along with its engine."""


def _loaded(text: str, names: tuple[str, ...]) -> dict[str, int]:
    from llvmlite import binding as llvm  # it is large, and most commands simulate nothing

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    features = llvm.get_host_cpu_features().flatten()
    machine = target.create_target_machine(llvm.get_host_cpu_name(), features, opt=1, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
    engine.finalize_object()
    _kept.append(engine)
    return {name: engine.get_function_address(name) for name in names}
