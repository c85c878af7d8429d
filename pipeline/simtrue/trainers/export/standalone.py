"""A sampler that needs only NumPy, and what runs the whole robot in MuJoCo."""

from __future__ import annotations

from simtrue.sim.stepper import Stepper, as_batch, by_name
from simtrue.trainers import Dynamics
from simtrue.trainers.export.module import Module, left_out, open_loops, render


def module(dynamics: Dynamics) -> Module:
    limits = left_out(dynamics, dynamics.writes.names | dynamics.actuated) + open_loops(dynamics)
    if dynamics.manifest.has_effects:
        limits.append(f"Only `attach` runs the effects. Without it, draw with plain=True. {dynamics.cost_of_plain}")
    return render("standalone", dynamics, dynamics.spec().to_xml(), limits, [Stepper, as_batch, by_name])
