"""Where draws go in a trainer's model."""

from collections.abc import Callable, Iterable
from typing import Any

from simtrue.arrays import Array
from simtrue.model.catalogue.writing import Index

Value = tuple[str, str, str, Index, Array]
"""As `model_values` gives it: the field, the element's kind and name, the index, and a number per draw."""
Entries = dict[str, dict[Index, Array]]
"""By field, and by the whole index into it."""


def first_row(model: Any, field: str, i: int) -> int:
    """Of the element with the id `i`."""
    return int(
        model.jnt_dofadr[i] if field.startswith("dof_") else model.jnt_qposadr[i] if field.startswith("qpos") else i
    )


def entries_of(values: Iterable[Value], model: Any, id_of: Callable[[str, str], int]) -> Entries:
    """`id_of` takes an element's kind and name."""
    entries: Entries = {}
    for field, kind, element, index, column in values:
        entries.setdefault(field, {})[first_row(model, field, id_of(kind, element)) + index[0], *index[1:]] = column
    return entries
