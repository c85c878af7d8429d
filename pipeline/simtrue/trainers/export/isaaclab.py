"""Isaac Lab's actuator settings and stock event terms, each of which draws one quantity evenly."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.model.catalogue.writing import Element
from simtrue.model.channels import actuator_name
from simtrue.trainers import Dynamics
from simtrue.trainers.export.module import Module, late_sensors, left_out, plain_xml, render, sentence

STRONG = 0.7
"""Correlations from this size on are named."""
_DRAWS = 2048
_NO_LIMIT = 1e9
_BUCKETS = 64

Span = tuple[float, float]


@dataclass(frozen=True)
class Term:
    function: str
    kind: str
    """`joint` or `body`."""
    params: dict[str, Any]
    elements: list[str]


@dataclass(frozen=True)
class Group:
    config: str
    delay: Span
    joints: dict[str, dict[str, float]]


def module(dynamics: Dynamics) -> Module:
    spec = dynamics.spec()
    for i, joint in enumerate(spec.joints):
        joint.name = Element("joint", i, joint.name).label
    for i, body in enumerate(spec.bodies):
        body.name = Element("body", i, body.name).label
    xml, plan = plain_xml(spec, "Isaac Lab"), _Plan(dynamics, spec.compile())
    plan.joints()
    plan.bodies()
    plan.materials()
    names = {name for term in plan.terms.values() for name in term.elements}
    names |= {name for group in plan.groups.values() for name in group.joints}
    plan.note(
        "The conversion to USD may change these names, and the tables must then follow",
        sorted(name for name in names if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)),
    )
    correlated = plan.lost_correlations()
    limits = left_out(dynamics, plan.applied, _reason) + late_sensors(dynamics)
    limits += [sentence(why, elements) for why, elements in plan.notes.items()]
    if plan.terms:
        limits.append(
            "Isaac Lab draws each quantity evenly and on its own, so the ends of the ranges come up more often."
        )
    if correlated:
        pairs = [f"{one} with {other} ({r:+.2f})" for one, other, r in correlated]
        limits.append(f"These strong correlations are lost, and CORRELATED has them all: {listed(pairs)}.")
    return render("isaaclab", dynamics, xml, limits, groups=plan.groups.values(), terms=plan.terms, pairs=correlated)


def _reason(name: str) -> str | None:
    if name.startswith("actuator."):
        return "The actuator settings have no place for these, so put them on the actions"
    if name.startswith(("signal.", "custom.")):
        return None
    return "No term draws these, so check that their values in model.xml survive the conversion to USD"


class _Plan:
    def __init__(self, dynamics: Dynamics, model: mujoco.MjModel) -> None:
        self.dynamics, self.model, self.source = dynamics, model, dynamics.catalogue.source
        self.draws, entries = dynamics.sample(_DRAWS, seed=0), dynamics.catalogue.entries
        self.names = {(entries[n].kind.name, entries[n].id, entries[n].prop): n for n in self.draws if n in entries}
        self.names |= {
            ("actuator", i, prop): name
            for i in range(model.nactuator)
            for prop in ("kp", "kd")  # those of a PD loop are not in the catalogue
            if (name := f"actuator.{actuator_name(self.source.model, i)}.{prop}") in self.draws
        }
        self.applied: set[str] = set()
        self.notes: dict[str, list[str]] = {}
        self.terms: dict[str, Term] = {}
        self.groups: dict[tuple[str, bytes], Group] = {}

    def note(self, why: str, names: list[str]) -> None:
        if names:
            self.notes.setdefault(why, []).extend(names)

    def take(self, kind: str, i: int, prop: str, otherwise: float) -> tuple[Span, Array]:
        """A property's range and its draws. It then counts as applied."""
        if (name := self.names.get((kind, i, prop))) is None:
            return (float(otherwise), float(otherwise)), np.full(_DRAWS, float(otherwise))
        self.applied.add(name)
        low, high = self.dynamics.manifest.parameters[name]["range"]
        return (low, high), self.draws[name]

    def add(self, label: str, function: str, kind: str, element: str, **params: Any) -> None:
        """Elements with the same ranges share a term, which still draws for each."""
        same = (t for t in self.terms.values() if (t.function, t.params) == (function, params))
        if term := next(same, None):
            term.elements.append(element)
            return
        key = f"{label}_{re.sub(r'[^A-Za-z0-9]', '_', element)}"
        while key in self.terms:
            key += "_"
        self.terms[key] = Term(function, kind, params, [element])

    def joints(self) -> None:
        model, drivers = self.model, dict[int, int]()
        for i in range(model.nactuator):
            joint, name = self.source.driven_joint(i), actuator_name(self.source.model, i)
            plain = (
                model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_FIXED
                and model.actuator_dyntype[i] != mujoco.mjtDyn.mjDYN_INTEGRATOR
            )
            if joint is None or joint in drivers or not self.source.is_scalar(joint) or not plain:
                self.note("A joint takes one motor or servo, and nothing else is driven, which leaves out", [name])
            else:
                drivers[joint] = i
        for j in filter(self.source.is_scalar, range(model.njnt)):
            settings = {"stiffness": 0.0, "damping": 0.0, "effort_limit": _NO_LIMIT}
            config, delay, shared = "ImplicitActuatorCfg", (0.0, 0.0), b""
            if (driver := drivers.get(j)) is not None:
                settings = self._gains(driver, j) | {"effort_limit": self._effort_limit(driver, j)}
                delay, draws = self.take("actuator", driver, "delay", self.source.model.actuator_delay[driver])
                if delay[1] > 0:  # a group has one delay, so only those that share their draws can be in one
                    config, shared = "DelayedPDActuatorCfg", draws.tobytes()
                elif actuator_name(self.source.model, driver) in self.dynamics.pd:
                    config = "IdealPDActuatorCfg"
            group = self.groups.setdefault((config, shared), Group(config, delay, {}))
            group.joints[model.joint(j).name] = settings | self._passive(j)
            if model.jnt_stiffness[j]:
                self.note("The actuator settings leave out the springs of these joints", [model.joint(j).name])

    def _gains(self, i: int, j: int) -> dict[str, float]:
        """At the joint, with the strength in them."""
        source, name = self.source.model, actuator_name(self.source.model, i)
        affine = source.actuator_biastype[i] == mujoco.mjtBias.mjBIAS_AFFINE
        nominal, scale = -source.actuator_biasprm[i, 1:3] * affine + 0.0, self.source.gear(i) ** 2
        if name in self.dynamics.pd:
            nominal, scale = np.array(self.dynamics.pd[name]), float(source.actuator_gainprm[i, 0])
        if math.isnan(nominal[0]) and ("actuator", i, "kp") not in self.names:
            self.note("rig.pd states no kp for these, so set their stiffness yourself", [name])
        spans = {}
        for key, prop, otherwise in zip(("stiffness", "damping"), ("kp", "kd"), np.nan_to_num(nominal), strict=True):
            span, draws = self.take("actuator", i, prop, otherwise)
            if span[1] > 0:
                (weakest, strongest), strength = self.take("actuator", i, "strength", 1.0)
                both = span[1] > span[0] and strongest > weakest  # they trade off, so the ends never meet
                product = draws * strength
                span = (product.min(), product.max()) if both else (span[0] * weakest, span[1] * strongest)
            spans[key] = (float(span[0] * scale), float(span[1] * scale))
        if (strong := self.names.get(("actuator", i, "strength"))) in self.applied and strong in self.dynamics.names:
            self.note("These vary the gains, but the effort limit stays at its identified value", [strong])
        if drawn := {f"{key}_distribution_params": span for key, span in spans.items() if span[1] > span[0]}:
            self.add("gains", "randomize_actuator_gains", "joint", self.model.joint(j).name, **drawn, operation="abs")
        return {key: sum(span) / 2 for key, span in spans.items()}

    def _effort_limit(self, i: int, j: int) -> float:
        """The weaker direction's, since Isaac Lab's limits are symmetric. A one-way actuator gives its only one."""
        model, gear = self.model, abs(self.source.gear(i))
        command, ranges = model.actuator_ctrladr[i], []
        if model.actuator_forcelimited[i]:
            ranges.append(gear * model.actuator_forcerange[i])
        if model.actuator_ctrllimited[command] and not model.actuator_biasprm[i, 1:3].any():
            ranges.append(gear * model.actuator_gainprm[i, 0] * model.actuator_ctrlrange[command])
        if model.jnt_actfrclimited[j]:
            ranges.append(model.jnt_actfrcrange[j])
        return min([_NO_LIMIT, *(abs(float(end)) for ends in ranges for end in ends if end)])

    def _passive(self, j: int) -> dict[str, float]:
        """The settings are the middles of the ranges, so a scale reaches both ends, also from an estimate of 0."""
        joint, dof = self.model.joint(j).name, self.model.jnt_dofadr[j]
        spans = {
            prop: self.take("joint", j, prop, getattr(self.model, f"dof_{prop}")[dof])[0]
            for prop in ("armature", "frictionloss", "damping")
        }
        function, (low, high) = "randomize_joint_parameters", spans.pop("armature")
        if high > low:
            self.add("armature", function, "joint", joint, armature_distribution_params=(low, high), operation="abs")
        shares = {prop: (b - a) / (b + a) for prop, (a, b) in spans.items() if b > 0}
        if share := max(shares.values(), default=0.0):
            scale = (1 - share, 1 + share)
            self.add("friction", function, "joint", joint, friction_distribution_params=scale, operation="scale")
        self.note(
            "One scale serves a joint's dry and viscous friction, which widens these",
            [f"joint.{joint}.{p} (from ±{own:.0%} to ±{share:.0%})" for p, own in shares.items() if share > own + 0.02],
        )
        dry, viscous = (sum(spans[prop]) / 2 for prop in ("frictionloss", "damping"))
        return {"armature": (low + high) / 2, "friction": dry, "dynamic_friction": dry, "viscous_friction": viscous}

    def bodies(self) -> None:
        for b in range(1, self.model.nbody):
            body = self.model.body(b)
            (low, high), _ = self.take("body", b, "mass", body.mass[0])
            if high > low:
                mass = {"mass_distribution_params": (low, high), "operation": "abs", "recompute_inertia": True}
                self.add("mass", "randomize_rigid_body_mass", "body", body.name, **mass)
            shifts = {}
            for axis, centre in zip("xyz", body.ipos.tolist(), strict=True):
                (low, high), _ = self.take("body", b, f"com_{axis}", centre)
                if high > low:
                    shifts[axis] = (low - centre, high - centre)
            if shifts:  # this function draws once for all of a term's bodies, so they must not share one
                self.terms[f"com_{b}"] = Term("randomize_rigid_body_com", "body", {"com_range": shifts}, [body.name])

    def materials(self) -> None:
        """A term reaches all of a body's shapes. The ground's friction goes to the bodies that can touch it."""
        by_body: dict[str, set[str]] = {}
        for place in self.dynamics.writes.places:
            if place.field == "geom_friction" and (body := self.model.geom_bodyid[place.element.id]):
                by_body.setdefault(self.model.body(body).name, set()).add(place.parameter)
        for body, names in by_body.items():
            ends = [end for name in names for end in self.dynamics.manifest.parameters[name]["range"]]
            spans = dict.fromkeys(("static_friction_range", "dynamic_friction_range"), (min(ends), max(ends)))
            rest = {"restitution_range": (0.0, 0.0), "num_buckets": _BUCKETS, "make_consistent": True}
            self.add("material", "randomize_rigid_body_material", "body", body, **spans, **rest)
            self.applied |= names
        self.note(
            "Friction is drawn for every shape of a body, and mixed with the ground's, so give the ground a friction "
            "of 1 and friction_combine_mode='multiply' for",
            sorted(set[str]().union(*by_body.values())),
        )

    def lost_correlations(self) -> list[tuple[str, str, float]]:
        """The strongest first."""
        names = [name for name in self.dynamics.names if name in self.applied and np.ptp(self.draws[name]) > 0]
        if len(names) < 2:
            return []
        r = np.corrcoef([self.draws[name] for name in names])
        pairs = [(names[a], names[b], round(float(r[a, b]), 2)) for a, b in np.argwhere(np.triu(abs(r), 1) >= STRONG)]
        return sorted((pair for pair in pairs if not self._kept(*pair[:2])), key=lambda pair: -abs(pair[2]))

    def _kept(self, one: str, other: str) -> bool:
        """A shared delay is one group's, and a servo's strength is drawn as part of its gains."""
        (element, prop), (other_element, other_prop) = one.rsplit(".", 1), other.rsplit(".", 1)
        if prop == other_prop == "delay":
            return bool(np.array_equal(self.draws[one], self.draws[other]))
        return element == other_element and {prop, other_prop} in ({"strength", "kp"}, {"strength", "kd"})
