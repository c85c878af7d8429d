"""A sampler that needs only NumPy."""

from __future__ import annotations

from simtrue.trainers import Dynamics
from simtrue.trainers.export.module import Module, left_out, render


def module(dynamics: Dynamics) -> Module:
    def reason(name: str) -> str | None:
        if name in dynamics.delays:
            return "model.xml holds these at their identified values, and `model_values` leaves them"
        return None

    limits = left_out(dynamics, dynamics.writes.names, reason, carries_effects=True)
    return render("standalone", dynamics, dynamics.spec().to_xml(), limits)
