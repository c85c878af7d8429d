"""How the optional effects attach to a model: their parameters in the catalogue, and the joints that they act on."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import mujoco

from simtrue.model.catalogue import KINDS, Catalogue
from simtrue.model.catalogue.actuator import Actuator
from simtrue.model.catalogue.base import Kind, Property, spelt_out
from simtrue.model.catalogue.joint import Joint
from simtrue.model.source import Source
from simtrue.sim.effects import optional_effects
from simtrue.sim.effects.base import Effect
from simtrue.sim.effects.chain import Link


class EffectKind(Kind):
    """An effect's parameters. Hinges and slides have them, or the actuators that are alone on such a joint."""

    in_mjcf = False
    opt_in = True

    def __init__(self, effect: Effect) -> None:
        self.effect = effect
        self.name = effect.kind

    def elements(self, source: Source) -> dict[str, int]:
        owners = Actuator() if self.name == "actuator" else Joint()
        return {name: i for name, i in owners.elements(source).items() if self.joint_of(source, i) is not None}

    def joint_of(self, source: Source, i: int) -> int | None:
        """The joint on which the effect of this element would act, if it can have the effect."""
        joint = source.driven_joint(i) if self.name == "actuator" else i
        if joint is None or not source.is_scalar(joint):
            return None
        return joint if self.name == "joint" or sole_actuator(source, joint) == i else None

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        linear = source.model.jnt_type[self.joint_of(source, i)] == mujoco.mjtJoint.mjJNT_SLIDE
        return {
            prop: Property(spelt_out(q.unit, linear), q.nominal, q.typical, q.bounds, q.limits)
            for prop, q in self.effect.parameters.items()
        }

    def bodies(self, source: Source, i: int) -> list[int]:
        return [int(source.model.jnt_bodyid[self.joint_of(source, i)])]

    def not_saved(self, source: Source, i: int, given: dict[str, float]) -> dict[str, str]:
        return dict.fromkeys(given, "MJCF has no place for this effect")


@functools.cache
def all_kinds() -> tuple[Kind, ...]:
    return (*KINDS, *map(EffectKind, optional_effects()))


def catalogue_of(source: Source) -> Catalogue:
    """All that can be simulated: the model's own parameters, and the effects'."""
    return Catalogue(source, all_kinds())


def sole_actuator(source: Source, joint: int) -> int | None:
    """The joint's actuator, if it has just one, which has just one command."""
    actuators = [i for i in range(source.model.nactuator) if source.driven_joint(i) == joint]
    is_sole = len(actuators) == 1 and source.model.actuator_ctrlnum[actuators[0]] == 1
    return actuators[0] if is_sole else None


@dataclass(frozen=True)
class Wiring:
    """The effects that are switched on. Their signals have a column for each of `joints`."""

    joints: list[int]
    actuators: list[int | None]
    """Whose command each joint's column holds. Without one, that is 0."""
    links: list[Link]


def wire(catalogue: Catalogue, names: Iterable[str]) -> Wiring | None:
    """None if no effect has a parameter among `names`."""
    source = catalogue.source
    listed: dict[Effect, dict[int, dict[str, str]]] = {}
    for kind, i, props in catalogue.by_element(names):
        if isinstance(kind, EffectKind):
            joint = kind.joint_of(source, i)
            assert joint is not None
            listed.setdefault(kind.effect, {})[joint] = props
    if not listed:
        return None

    joints = sorted({joint for by_joint in listed.values() for joint in by_joint})
    links = []
    for effect, by_joint in listed.items():
        settings: dict[str, list[str | float]] = {
            prop: [by_joint.get(joint, {}).get(prop, quantity.nominal) for joint in joints]
            for prop, quantity in effect.parameters.items()
        }
        links.append(Link(effect, settings, [joint in by_joint for joint in joints]))
    return Wiring(joints, [sole_actuator(source, joint) for joint in joints], links)
