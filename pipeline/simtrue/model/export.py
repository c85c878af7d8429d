"""The user's model with the identified values in it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue.model.bundle import Bundle
from simtrue.model.catalogue import Catalogue
from simtrue.model.plugins import Plugin
from simtrue.model.rig import pd_gains
from simtrue.model.source import Source, editable
from simtrue.settings import Rig


@dataclass(frozen=True)
class Export:
    bundle: Bundle
    left_out: dict[str, str]
    """The parameters that the XML does not hold exactly, each with the reason."""
    saved: frozenset[str]
    """The parameters that it holds, exactly or rounded."""


def export(bundle: Bundle, rig: Rig, values: Mapping[str, float], editors: Mapping[str, Plugin]) -> Export:
    """Write `values` as the batch does, then copy the result to the spec. The rig is left out."""
    spec = editable(bundle)
    for name, plugin in editors.items():
        plugin.load()(spec, values[name])
    source = Source(spec.compile())
    catalogue, rigged = Catalogue(source), Catalogue(Source(source.model, pd_gains(source.model, rig)))
    left_out, outside = {}, set()
    for kind, i, props in rigged.by_element(values):
        for prop, reason in kind.not_saved(rigged.source, i, {p: values[n] for p, n in props.items()}).items():
            left_out[props[prop]] = reason
            if kind.name == "signal" or i in rigged.source.pd:
                outside.add(props[prop])
    for name in values:
        if name not in catalogue.entries and name not in left_out and not name.startswith("custom."):
            left_out[name] = "it exists only on the rig"
    saved = {name: value for name, value in values.items() if name in catalogue.entries and name not in outside}
    catalogue.prepare(spec, saved)
    model = spec.compile()
    catalogue.write(lambda field: getattr(model, field)[None], {name: np.array([x]) for name, x in saved.items()})
    for kind, i, props in catalogue.by_element(saved):
        kind.save(spec, model, source, i, {prop: saved[name] for prop, name in props.items()})
    spec.compile()
    return Export(Bundle("model.xml", spec.to_xml(), bundle.assets), left_out, frozenset([*saved, *editors]))
