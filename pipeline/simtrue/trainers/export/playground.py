"""MuJoCo Playground's `domain_randomize`, for MJX."""

from __future__ import annotations

from simtrue.model.channels import actuator_name
from simtrue.trainers import Dynamics
from simtrue.trainers.export.module import Module, late_sensors, left_out, plain_xml, render, sentence


def module(dynamics: Dynamics) -> Module:
    limits = left_out(dynamics, dynamics.writes.names) + late_sensors(dynamics)
    source = dynamics.catalogue.source.model
    late = [actuator_name(source, i) for i in range(source.nactuator) if source.actuator_delay[i] > 0]
    if fixed := [name for name in late if f"actuator.{name}.delay" not in dynamics.manifest.parameters]:
        limits.append(sentence("The source model's own delays were removed, since MJX has none", fixed))
    if dynamics.writes.fields & {"body_mass", "body_ipos", "dof_armature"}:
        limits.append(
            "MJX keeps the solver's scale factors (invweight0) at the identified masses, "
            "which slightly alters the softness of contacts and dry friction."
        )
    if dynamics.model().actuator_actearly.any():
        limits.append("MJX ignores actearly, so a command's lag comes with one more physics step of delay.")
    spec = dynamics.spec()
    for place in dynamics.writes.places:
        if place.field.endswith("_frictionloss"):  # MJX leaves out for good any friction that is 0 when it loads
            element = getattr(spec, place.element.kind)(place.element.label)
            element.frictionloss = max(element.frictionloss, 1e-9)
    return render("playground", dynamics, plain_xml(spec, "MJX"), limits)
