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
    if any(write.field in ("body_mass", "body_ipos", "dof_armature") for write in dynamics.writes.values):
        limits.append(
            "MJX keeps the solver's scale factors (invweight0) at the identified masses, "
            "which slightly alters the softness of contacts and dry friction."
        )
    if dynamics.model().actuator_actearly.any():
        limits.append("MJX ignores actearly, so a command's lag comes with one more physics step of delay.")
    spec = dynamics.spec()
    for write in dynamics.writes.values:
        if write.field.endswith("_frictionloss"):  # MJX leaves out for good any friction that is 0 when it loads
            element = getattr(spec, write.element.kind)(write.element.label)
            element.frictionloss = max(element.frictionloss, 1e-9)
    return render("playground", dynamics, plain_xml(spec, "MJX"), limits)
