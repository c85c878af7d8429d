"""Isaac Lab's actuator settings and stock event terms, each of which draws one quantity evenly."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.model.channels import actuator_name
from simtrue.names import ParameterName
from simtrue.trainers import Dynamics
from simtrue.trainers.export import isaaclab_drives
from simtrue.trainers.export.isaaclab_drives import DriveTables

STRONG = 0.7
"""Correlations from this size on are named."""
_DRAWS = 2048
"""Of the manifest, to find correlations and the range of a product. They tell a correlation to about 0.02."""
_NO_LIMIT = 1e9
"""The effort limit of a joint that has none. It is finite, so that it can be written as a literal."""
_BUCKETS = 64
"""How many materials a term draws, which its shapes then pick from. PhysX allows only so many in a scene."""
_NOTABLE_WIDENING = 0.02
"""A range that grows by less than this share of its middle is not worth a note."""

Span = tuple[float, float]
Correlation = tuple[str, str, float]


@dataclass(frozen=True)
class Term:
    """An event term: a function of Isaac Lab's `mdp`, with its arguments and the elements that it draws for."""

    function: str
    kind: str
    """`joint` or `body`."""
    params: dict[str, Any]
    elements: list[str]


@dataclass(frozen=True)
class Group:
    """Joints under one actuator configuration, each with its settings."""

    config: str
    delay: Span
    joints: dict[str, dict[str, float]]


@dataclass(frozen=True)
class _Quantity:
    span: Span
    draws: Array

    @property
    def varies(self) -> bool:
        return _is_wide(self.span)


class Plan:
    """A manifest's ranges as Isaac Lab's actuator groups and event terms."""

    def __init__(self, dynamics: Dynamics, model: mujoco.MjModel, drives: DriveTables | None) -> None:
        """`model` is the identified one, with a name on every joint and body."""
        self.groups: dict[tuple[str, bytes], Group] = {}
        self.terms: dict[str, Term] = {}
        self.com_shifts: dict[str, dict[str, float]] = {}
        """By term and axis: the identified centre of mass, less the source model's."""
        self.applied: set[str] = set()
        """The parameters that a setting or a term carries."""
        self.in_actuator = isaaclab_drives.applied_by(drives) if drives else set()
        """Those that our own actuator draws, with their correlations."""
        self.notes: dict[str, list[str]] = {}
        """What is only partly carried: the names that each remark is about."""

        self._dynamics = dynamics
        self._model = model
        self._source = dynamics.catalogue.source
        self._draws = dynamics.sample(_DRAWS, seed=0)
        self._names = self._names_by_property()

        drivers = self._drivers()
        for joint in filter(self._source.is_scalar, range(model.njnt)):
            if drives and joint in drives.wiring.joints:
                self._plan_joint_with_effects(joint)
            else:
                self._plan_joint(joint, drivers.get(joint))
            if model.jnt_stiffness[joint]:
                self._note("The actuator settings leave out the springs of these joints", [model.joint(joint).name])
        for body in range(1, model.nbody):
            self._plan_mass(body)
            self._plan_centre_of_mass(body)
        self._plan_materials()
        self._note_unsafe_names()

    def lost_correlations(self) -> list[Correlation]:
        """The strong correlations among the applied parameters that the export loses, the strongest first."""
        names = [name for name in self._dynamics.names if name in self.applied and np.ptp(self._draws[name]) > 0]
        if len(names) < 2:
            return []
        matrix = np.corrcoef([self._draws[name] for name in names])
        is_strong = np.triu(abs(matrix), 1) >= STRONG
        lost = []
        for row, column in np.argwhere(is_strong):
            if not self._keeps_correlation(ParameterName(names[row]), ParameterName(names[column])):
                lost.append((names[row], names[column], round(float(matrix[row, column]), 2)))
        return sorted(lost, key=lambda pair: -abs(pair[2]))

    def _keeps_correlation(self, first: ParameterName, second: ParameterName) -> bool:
        """A shared delay is one group's, and a servo's strength is drawn as part of its gains."""
        props = {first.prop, second.prop}
        if props == {"delay"}:
            return bool(np.array_equal(self._draws[first], self._draws[second]))
        same_element = first.sibling(second.prop) == second
        return same_element and props in ({"strength", "kp"}, {"strength", "kd"})

    def _names_by_property(self) -> dict[tuple[str, int, str], str]:
        """The manifest's parameters, by kind, element id and property."""
        names = {}
        for name in self._draws:
            if entry := self._dynamics.catalogue.entries.get(name):
                names[entry.kind.name, entry.id, entry.prop] = name
        for actuator in range(self._model.nactuator):
            for prop in ("kp", "kd"):  # those of a PD loop are not in the catalogue
                name = ParameterName.of("actuator", self._actuator_name(actuator), prop)
                if name in self._draws:
                    names["actuator", actuator, prop] = name
        return names

    def _actuator_name(self, actuator: int) -> str:
        return actuator_name(self._source.model, actuator)

    def _note(self, why: str, names: list[str]) -> None:
        if names:
            self.notes.setdefault(why, []).extend(names)

    def _apply(self, kind: str, element: int, prop: str, default: float) -> _Quantity:
        """A property's range and its draws, which from now on count as applied; or else the constant `default`."""
        name = self._names.get((kind, element, prop))
        if name is None:
            constant = float(default)
            return _Quantity((constant, constant), np.full(_DRAWS, constant))
        self.applied.add(name)
        low, high = self._dynamics.manifest.parameters[name]["range"]
        return _Quantity((low, high), self._draws[name])

    def _add_term(self, label: str, function: str, kind: str, element: str, **params: Any) -> None:
        """Elements with the same ranges share a term, which still draws for each."""
        for term in self.terms.values():
            if term.function == function and term.params == params:
                term.elements.append(element)
                return
        key = f"{label}_{re.sub(r'[^A-Za-z0-9]', '_', element)}"
        while key in self.terms:
            key += "_"
        self.terms[key] = Term(function, kind, params, [element])

    def _drivers(self) -> dict[int, int]:
        """By joint, its first plain motor or servo."""
        model = self._model
        drivers: dict[int, int] = {}
        for actuator in range(model.nactuator):
            joint = self._source.driven_joint(actuator)
            has_fixed_gain = model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED
            integrates = model.actuator_dyntype[actuator] == mujoco.mjtDyn.mjDYN_INTEGRATOR
            is_plain = has_fixed_gain and not integrates
            if is_plain and joint is not None and self._source.is_scalar(joint) and joint not in drivers:
                drivers[joint] = actuator
            else:
                self._note(
                    "A joint takes one motor or servo, and nothing else is driven, which leaves out",
                    [self._actuator_name(actuator)],
                )
        return drivers

    def _plan_joint(self, joint: int, driver: int | None) -> None:
        """Put a joint into its actuator group. Each setting is the middle of its range."""
        name = self._model.joint(joint).name
        if driver is None:
            settings = {"stiffness": 0.0, "damping": 0.0, "effort_limit": _NO_LIMIT}
            group = self._group("ImplicitActuatorCfg")
        else:
            settings = self._plan_gains(driver, joint)
            settings["effort_limit"] = self._effort_limit(driver, joint)
            group = self._group_of(driver)
        settings |= self._plan_armature(joint)
        settings |= self._plan_friction(joint)
        group.joints[name] = settings

    def _plan_joint_with_effects(self, joint: int) -> None:
        """The simulator keeps the armature, and the least damping in the range, which it integrates implicitly."""
        model = self._model
        name = model.joint(joint).name
        entry = self._dynamics.manifest.parameters.get(ParameterName.of("joint", name, "damping"))
        damping = entry["range"][0] if entry else float(model.joint(joint).damping[0])
        settings = dict.fromkeys(("stiffness", "damping", "friction", "dynamic_friction"), 0.0)
        settings |= {"effort_limit": _NO_LIMIT, "joint_effort_limit": _NO_LIMIT, "viscous_friction": damping}
        self._group("DriveCfg").joints[name] = settings | self._plan_armature(joint)
        self._note("The actuator's law is explicit, so keep sim.dt near the model's timestep for these joints", [name])

    def _group_of(self, actuator: int) -> Group:
        delay = self._apply("actuator", actuator, "delay", self._source.model.actuator_delay[actuator])
        if delay.span[1] > 0:  # a group has one delay, so only those that share their draws can be in one
            return self._group("DelayedPDActuatorCfg", delay.span, delay.draws.tobytes())
        under_pd = self._actuator_name(actuator) in self._dynamics.pd
        return self._group("IdealPDActuatorCfg" if under_pd else "ImplicitActuatorCfg", delay.span)

    def _group(self, config: str, delay: Span = (0.0, 0.0), delay_draws: bytes = b"") -> Group:
        return self.groups.setdefault((config, delay_draws), Group(config, delay, {}))

    def _plan_gains(self, actuator: int, joint: int) -> dict[str, float]:
        """The stiffness and the damping at the joint, with the strength in them."""
        (kp, kd), to_joint = self._nominal_gains(actuator)
        if math.isnan(kp) and ("actuator", actuator, "kp") not in self._names:
            self._note(
                "rig.pd states no kp for these, so set their stiffness yourself", [self._actuator_name(actuator)]
            )
        spans = {}
        for setting, prop, nominal in (("stiffness", "kp", kp), ("damping", "kd", kd)):
            low, high = self._gain_times_strength(actuator, prop, np.nan_to_num(nominal))
            spans[setting] = (float(low * to_joint), float(high * to_joint))

        strength = self._names.get(("actuator", actuator, "strength"))
        if strength in self.applied and strength in self._dynamics.names:
            self._note("These vary the gains, but the effort limit stays at its identified value", [strength])
        if varying := {f"{setting}_distribution_params": span for setting, span in spans.items() if _is_wide(span)}:
            name = self._model.joint(joint).name
            self._add_term("gains", "randomize_actuator_gains", "joint", name, **varying, operation="abs")
        return {setting: _middle(span) for setting, span in spans.items()}

    def _nominal_gains(self, actuator: int) -> tuple[Array, float]:
        """kp and kd as the source model or the rig states them, and the factor that takes them to the joint."""
        model = self._source.model
        name = self._actuator_name(actuator)
        if name in self._dynamics.pd:
            return np.array(self._dynamics.pd[name]), float(model.actuator_gainprm[actuator, 0])
        to_joint = self._source.gear(actuator) ** 2
        if model.actuator_biastype[actuator] != mujoco.mjtBias.mjBIAS_AFFINE:
            return np.zeros(2), to_joint
        return 0.0 - model.actuator_biasprm[actuator, 1:3], to_joint  # a plain minus would write 0 as -0.0

    def _gain_times_strength(self, actuator: int, prop: str, nominal: float) -> Span:
        gain = self._apply("actuator", actuator, prop, nominal)
        if gain.span[1] <= 0:
            return gain.span
        strength = self._apply("actuator", actuator, "strength", 1.0)
        if gain.varies and strength.varies:  # they trade off, so the ends of their ranges never meet
            products = gain.draws * strength.draws
            return products.min(), products.max()
        return gain.span[0] * strength.span[0], gain.span[1] * strength.span[1]

    def _effort_limit(self, actuator: int, joint: int) -> float:
        """The weaker direction's, since Isaac Lab's limits are symmetric. A one-way actuator gives its only one."""
        model = self._model
        gear = abs(self._source.gear(actuator))
        command = model.actuator_ctrladr[actuator]
        is_motor = not model.actuator_biasprm[actuator, 1:3].any()
        ends = [_NO_LIMIT]
        if model.actuator_forcelimited[actuator]:
            ends.extend(gear * model.actuator_forcerange[actuator])
        if is_motor and model.actuator_ctrllimited[command]:
            ends.extend(gear * model.actuator_gainprm[actuator, 0] * model.actuator_ctrlrange[command])
        if model.jnt_actfrclimited[joint]:
            ends.extend(model.jnt_actfrcrange[joint])
        return min(abs(float(end)) for end in ends if end)

    def _plan_armature(self, joint: int) -> dict[str, float]:
        model = self._model
        armature = self._apply("joint", joint, "armature", model.dof_armature[model.jnt_dofadr[joint]])
        if armature.varies:
            params = {"armature_distribution_params": armature.span, "operation": "abs"}
            self._add_term("armature", "randomize_joint_parameters", "joint", model.joint(joint).name, **params)
        return {"armature": _middle(armature.span)}

    def _plan_friction(self, joint: int) -> dict[str, float]:
        """Isaac Lab scales dry and viscous friction together, so the scale covers the wider of their ranges.

        The settings are the middles of the ranges, so a scale reaches both ends, also from an estimate of 0.
        """
        model = self._model
        name = model.joint(joint).name
        dof = model.jnt_dofadr[joint]
        dry = self._apply("joint", joint, "frictionloss", model.dof_frictionloss[dof]).span
        viscous = self._apply("joint", joint, "damping", model.dof_damping[dof]).span
        spreads = {}  # each half-width over its middle
        for prop, (low, high) in (("frictionloss", dry), ("damping", viscous)):
            if high > 0:
                spreads[prop] = (high - low) / (high + low)

        widest = max(spreads.values(), default=0.0)
        if widest:
            params = {"friction_distribution_params": (1 - widest, 1 + widest), "operation": "scale"}
            self._add_term("friction", "randomize_joint_parameters", "joint", name, **params)
        for prop, spread in spreads.items():
            if widest > spread + _NOTABLE_WIDENING:
                self._note(
                    "One scale serves a joint's dry and viscous friction, which widens these",
                    [f"{ParameterName.of('joint', name, prop)} (from ±{spread:.0%} to ±{widest:.0%})"],
                )
        return {"friction": _middle(dry), "dynamic_friction": _middle(dry), "viscous_friction": _middle(viscous)}

    def _plan_mass(self, body_id: int) -> None:
        body = self._model.body(body_id)
        mass = self._apply("body", body_id, "mass", body.mass[0])
        if mass.varies:
            params = {"mass_distribution_params": mass.span, "operation": "abs", "recompute_inertia": True}
            self._add_term("mass", "randomize_rigid_body_mass", "body", body.name, **params)

    def _plan_centre_of_mass(self, body_id: int) -> None:
        """The term takes shifts from the identified place."""
        body = self._model.body(body_id)
        shifts = {}
        for axis, identified in zip("xyz", body.ipos.tolist(), strict=True):
            low, high = self._apply("body", body_id, f"com_{axis}", identified).span
            if high > low:
                shifts[axis] = (low - identified, high - identified)
        if shifts:  # this function draws once for all of a term's bodies, so they must not share one
            self.terms[f"com_{body_id}"] = Term("randomize_rigid_body_com", "body", {"com_range": shifts}, [body.name])
            moved = body.ipos - self._dynamics.catalogue.source.model.body_ipos[body_id]
            self.com_shifts[f"com_{body_id}"] = dict(zip("xyz", moved.tolist(), strict=True))

    def _plan_materials(self) -> None:
        """A term reaches all of a body's shapes, so it spans every friction that acts on any of them."""
        parameters = self._dynamics.manifest.parameters
        frictions = set()
        for body, names in self._frictions_by_body().items():
            low = min(parameters[name]["range"][0] for name in names)
            high = max(parameters[name]["range"][1] for name in names)
            self._add_term(
                "material",
                "randomize_rigid_body_material",
                "body",
                body,
                static_friction_range=(low, high),
                dynamic_friction_range=(low, high),
                restitution_range=(0.0, 0.0),
                num_buckets=_BUCKETS,
                make_consistent=True,
            )
            frictions |= names
        self.applied |= frictions
        self._note(
            "Friction is drawn for every shape of a body, and mixed with the ground's, so give the ground a friction "
            "of 1 and friction_combine_mode='multiply' for",
            sorted(frictions),
        )

    def _frictions_by_body(self) -> dict[str, set[str]]:
        """The parameters that set the friction of each body's geoms. The ground's go to the bodies that touch it."""
        by_body: dict[str, set[str]] = {}
        for place in self._dynamics.writes.places:
            if place.field == "geom_friction" and (body := self._model.geom_bodyid[place.element.id]):
                by_body.setdefault(self._model.body(body).name, set()).add(place.parameter)
        return by_body

    def _note_unsafe_names(self) -> None:
        """USD takes only identifiers as names."""
        names: set[str] = set()
        for term in self.terms.values():
            names.update(term.elements)
        for group in self.groups.values():
            names.update(group.joints)
        unsafe = [name for name in names if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)]
        self._note("The conversion to USD may change these names, and the tables must then follow", sorted(unsafe))


def _is_wide(span: Span) -> bool:
    low, high = span
    return high > low


def _middle(span: Span) -> float:
    return sum(span) / 2
