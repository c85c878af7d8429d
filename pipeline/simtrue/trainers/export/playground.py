"""MuJoCo Playground's `domain_randomize`, for MJX."""

from __future__ import annotations

import mujoco

from simtrue.model.channels import actuator_name
from simtrue.names import ParameterName
from simtrue.trainers import Dynamics
from simtrue.trainers.export.module import Module, late_sensors, left_out, plain_xml, render, sentence

_LEAST_FRICTION = 1e-9
"""MJX leaves out for good any friction that is 0 when it loads. This much keeps it in, and moves nothing."""


def module(dynamics: Dynamics) -> Module:
    limits = left_out(dynamics, dynamics.writes.names, carries_effects=True) + late_sensors(dynamics)
    if removed := _unfitted_delays(dynamics):
        limits.append(sentence("The source model's own delays were removed, since MJX has none", removed))
    if dynamics.writes.fields & {"body_mass", "body_ipos", "dof_armature"}:
        limits.append(
            "MJX keeps the solver's scale factors (invweight0) at the identified masses, "
            "which slightly alters the softness of contacts and dry friction."
        )
    if dynamics.model().actuator_actearly.any():
        limits.append("MJX ignores actearly, so a command's lag comes with one more physics step of delay.")
    return render("playground", dynamics, plain_xml(_spec_with_friction(dynamics), "MJX"), limits)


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
        source = dynamics.catalogue.source.model
        rubbing += [spec.joint(source.joint(joint).name) for joint in dynamics.effects.joints]
    for element in rubbing:
        element.frictionloss = max(element.frictionloss, _LEAST_FRICTION)
    return spec
