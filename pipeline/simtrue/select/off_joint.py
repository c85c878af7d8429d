"""Which effects of free bodies, and of actuators on a site or a tendon, are worth a try where they are not listed."""

from __future__ import annotations

from simtrue.model.catalogue import Entry
from simtrue.model.transmissions import carrier, drives_tendon, is_rotor
from simtrue.problem.experiment import Experiment
from simtrue.sim.effect_kinds import EffectKind


def is_far_fetched(experiment: Experiment, entry: Entry) -> bool:
    """Drag and a rotor's terms are for what flies, and a drive's for a motor on a tendon, such as an axle."""
    source = experiment.source
    kind = entry.kind
    if not isinstance(kind, EffectKind) or kind.joint_of(source, entry.id) is not None:
        return False
    if experiment.aligned.walk:
        return True
    if kind.name == "body":
        return not _flies(experiment, entry.id)
    if kind.effect.needs_rotor:
        return carrier(source, entry.id) is None or (entry.prop == "supply_exponent" and not source.voltage)
    return not (drives_tendon(source, entry.id) and source.is_motor(entry.id))


def _flies(experiment: Experiment, body: int) -> bool:
    """Whether a free body has rotors, or nothing that it could rest on."""
    source = experiment.source
    model = source.model
    has_rotors = any(is_rotor(source, i) and carrier(source, i) == body for i in range(model.nactuator))
    touching = {model.body_rootid[each] for pair in experiment.plant.contact_pairs for each in pair}
    return has_rotors or body not in touching
