"""For MuJoCo Playground: `wrap`, a robot that steps MJX, and `domain_randomize`."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue.model.catalogue.fields import element_of
from simtrue.model.channels import actuator_name
from simtrue.names import ParameterName
from simtrue.sim.actuation import Actuation
from simtrue.sim.effects.chain import Columns
from simtrue.sim.stepper import by_name, integrates_implicitly, longest_delay, places_of
from simtrue.trainers import Dynamics
from simtrue.trainers.export.module import Module, late_sensors, left_out, open_loops, plain_xml, render, sentence
from simtrue.trainers.export.stock.changes import changes_of, gains_in_task
from simtrue.trainers.export.stock.scene import refuse_other_scene
from simtrue.trainers.export.stock.transplant import Transplant, refuse_other_commands

_LEAST_FRICTION = 1e-9
"""MJX leaves out any friction or `gravcomp` that is 0 when it loads. This much keeps it, and moves nothing."""
_NEEDS = (
    *(Actuation, Columns, places_of, by_name, integrates_implicitly, longest_delay),
    *(Transplant, changes_of, gains_in_task, refuse_other_commands, refuse_other_scene),
)


def module(dynamics: Dynamics) -> Module:
    limits = left_out(dynamics, dynamics.writes.names | dynamics.actuated) + open_loops(dynamics)
    limits += late_sensors(dynamics) + _ignored_by_mjx(dynamics.catalogue.source.model)
    if dynamics.writes.fields & {"body_mass", "body_ipos", "dof_armature"}:
        limits.append(
            "MJX keeps the solver's scale factors (invweight0) at the identified masses, "
            "which slightly alters the softness of contacts and dry friction."
        )
    limits += _only_with_robot(dynamics)
    xml = plain_xml(_spec_with_friction(dynamics), "MJX")
    return render("playground", dynamics, xml, limits, _NEEDS)


def _only_with_robot(dynamics: Dynamics) -> list[str]:
    """What `domain_randomize` alone leaves out."""
    limits = []
    if dynamics.manifest.has_effects:
        limits.append(
            f"Only `wrap` and `Robot` run the effects. `domain_randomize` gives the plain fit. {dynamics.cost_of_plain}"
        )
    of_commands = [name for name in dynamics.manifest.parameters if name in dynamics.actuated - dynamics.writes.names]
    of_commands = [name for name in of_commands if name not in dynamics.effect_names] + _unfitted_delays(dynamics)
    if of_commands:
        limits.append(
            sentence("MJX has no delay or PD loop of its own, so only `wrap` and `Robot` apply these", of_commands)
        )
    if dynamics.model().actuator_actearly.any():
        limits.append(
            "MJX ignores actearly, so under `domain_randomize` a lag comes with one more physics step of delay."
        )
    return limits


def _ignored_by_mjx(model: mujoco.MjModel) -> list[str]:
    """What a user's model may hold, and MJX drops without a word."""
    joints = {*model.dof_jntid[model.dof_dampingpoly.any(axis=1)], *np.flatnonzero(model.jnt_stiffnesspoly.any(axis=1))}
    rotors = (model.actuator_damping != 0) | model.actuator_dampingpoly.any(axis=1) | (model.actuator_armature != 0)
    reasons = {
        "MJX ignores the polynomial damping and stiffness of these joints; fit quadratic_damping in its place": [
            element_of(model, "joint", joint).label for joint in sorted(joints)
        ],
        "MJX ignores the damping and armature of these actuators, so move those to their joints": [
            actuator_name(model, i) for i in np.flatnonzero(rotors).tolist()
        ],
    }
    return [sentence(why, names) for why, names in reasons.items() if names]


def _unfitted_delays(dynamics: Dynamics) -> list[str]:
    """The actuators whose delay is the source model's, and no parameter."""
    source = dynamics.catalogue.source.model
    late = [actuator_name(source, i) for i in range(source.nactuator) if source.actuator_delay[i] > 0]
    return [name for name in late if ParameterName.of("actuator", name, "delay") not in dynamics.manifest.parameters]


def _spec_with_friction(dynamics: Dynamics) -> mujoco.MjSpec:
    """With some friction wherever a draw or an effect may set it."""
    spec = dynamics.spec()
    drawn = [place.element for place in dynamics.writes.places if place.field.endswith("_frictionloss")]
    rubbing = [getattr(spec, element.kind)(element.label) for element in drawn]
    if dynamics.effects:
        rubbing += [spec.joint(joint.name) for joint in dynamics.layout.joints[: len(dynamics.effects.joints)]]
    for place in dynamics.writes.places:
        if place.field == "body_gravcomp":
            body = spec.body(place.element.label)
            body.gravcomp = max(body.gravcomp, _LEAST_FRICTION)
    for element in rubbing:
        element.frictionloss = max(element.frictionloss, _LEAST_FRICTION)
    return spec
