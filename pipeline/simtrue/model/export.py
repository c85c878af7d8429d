"""The user's model with the identified values in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.memory import releasing_memory
from simtrue.model.bundle import MODEL_FILE, Bundle
from simtrue.model.catalogue import KINDS, Catalogue
from simtrue.model.catalogue.base import Kind
from simtrue.model.catalogue.fields import fields_of
from simtrue.model.plugins import Plugin
from simtrue.model.rig import pd_gains
from simtrue.model.source import Source, editable
from simtrue.model.structure import Structure
from simtrue.names import ParameterName
from simtrue.settings import Rig


@dataclass(frozen=True)
class Export:
    bundle: Bundle
    left_out: dict[str, str]
    """The parameters that the XML does not hold exactly, each with the reason."""
    saved: frozenset[str]
    """The parameters that it holds, exactly or rounded."""


@releasing_memory()
def export(
    bundle: Bundle,
    rig: Rig,
    values: Mapping[str, float],
    editors: Mapping[str, Plugin],
    kinds: Sequence[Kind] = KINDS,
    structure: Structure | None = None,
) -> Export:
    """Write `values` as the batch does, then copy the result to the spec. The rig is left out."""
    spec = editable(bundle)
    for name, plugin in editors.items():
        plugin.load()(spec, values[name])
    (structure or Structure()).write_into(spec)
    source = Source(spec.compile())
    catalogue = Catalogue(source, kinds)
    under_pd = Catalogue(Source(source.model, pd_gains(source.model, rig)), kinds)

    left_out, homeless = _not_saved(under_pd, values)
    for name in values:
        if name not in catalogue.entries and name not in left_out and not ParameterName(name).is_custom:
            left_out[name] = "it exists only on the rig"
    saved = {name: value for name, value in values.items() if name in catalogue.entries and name not in homeless}

    effects = [name for name in homeless if name in catalogue.entries and not catalogue.entries[name].kind.in_mjcf]
    catalogue.prepare(spec, [*saved, *effects])
    model = spec.compile()
    catalogue.write(fields_of(model), {name: np.array([value]) for name, value in saved.items()})
    for kind, i, props in catalogue.by_element(saved):
        kind.save(spec, model, source, i, {prop: saved[name] for prop, name in props.items()})
    del model  # it has every mesh, and so would the next
    spec.compile()
    return Export(Bundle(MODEL_FILE, spec.to_xml(), bundle.assets), left_out, frozenset([*saved, *editors]))


def _not_saved(catalogue: Catalogue, values: Mapping[str, float]) -> tuple[dict[str, str], set[str]]:
    """The reason for each parameter that is not saved exactly, and those among them that are not even rounded."""
    reasons = {}
    homeless = set()
    for kind, i, props in catalogue.by_element(values):
        given = {prop: values[name] for prop, name in props.items()}
        for prop, reason in kind.not_saved(catalogue.source, i, given).items():
            reasons[props[prop]] = reason
            if not kind.in_mjcf or i in catalogue.source.pd:
                homeless.add(props[prop])
    return reasons, homeless
