"""How the optional effects attach to a model: the joints that they act on, and where each finds its numbers."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import mujoco
import numpy as np

from simtrue.errors import InputError
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.actuator import has_plain_law
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.model.structure import Residual
from simtrue.names import ParameterName
from simtrue.sim.drives import Wiring
from simtrue.sim.effect_kinds import EffectKind, sizes_of
from simtrue.sim.effects.base import Effect
from simtrue.sim.effects.chain import Link, Setting
from simtrue.sim.effects.residual import WEIGHTS, ResidualTorque
from simtrue.sim.effects.torque_switch import TorqueSwitch
from simtrue.sim.motors import most_effort, motor_settings

_POSES = 32
"""In which a link's inertia is looked at."""
_LEAST_ARMATURE = 1e-9
"""It keeps the mass matrix of a massless link invertible."""

Named = tuple[str, float]
"""A parameter, and its value where it is not listed."""
Facts = Mapping[str, Callable[[Source, int], float | Named]]


def _middle(source: Source, joint: int) -> float:
    model = source.model
    return float(model.jnt_range[joint].mean()) if model.jnt_limited[joint] else 0.0


@functools.lru_cache(maxsize=4)
def _link_inertias(source: Source) -> np.ndarray:
    """(degree of freedom,): the least of 1 / (M⁻¹)ⱼⱼ over random poses, without any rotor."""
    model = copy.copy(source.model)
    model.dof_armature[:] = _LEAST_ARMATURE
    data = mujoco.MjData(model)
    hinges = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE)
    low, high = np.where(model.jnt_limited[hinges, None], model.jnt_range[hinges], [-np.pi, np.pi]).T
    random = np.random.default_rng(0)
    inverse = np.empty((model.nv, model.nv))
    least = np.full(model.nv, np.inf)
    for _ in range(_POSES):
        data.qpos[model.jnt_qposadr[hinges]] = random.uniform(low, high)
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_makeM, mujoco.mj_factorM):
            stage(model, data)
        mujoco.mj_solveM(model, data, inverse, np.eye(model.nv))
        least = np.minimum(least, 1 / np.diag(inverse))
    return least


def _parameter(prop: str, nominal: Callable[[Source, int], float]) -> Callable[[Source, int], Named]:
    return lambda source, joint: (
        str(ParameterName.of("joint", source.model.joint(joint).name, prop)),
        float(nominal(source, joint)),
    )


def _of_servo(value: Callable[[Source, int, int], float], prop: str = "") -> Callable[[Source, int], float | Named]:
    """From the joint and its actuator; 0 if that is no plain servo. The parameter `prop` overrides it."""

    def fact(source: Source, joint: int) -> float | Named:
        i = source.sole_actuators.get(joint)
        if i is None or source.servo_joint(i) is None or not has_plain_law(source, i):
            return 0.0
        number = float(value(source, joint, i))
        return (str(ParameterName.of("actuator", actuator_name(source.model, i), prop)), number) if prop else number

    return fact


FACTS: Facts = {
    "most_effort": _of_servo(lambda source, _, i: most_effort(source, i)),
    "delay": _of_servo(lambda source, _, i: source.model.actuator_delay[i], "delay"),
    "command_period": _of_servo(lambda source, joint, _: sizes_of(source, joint).period, "command_period"),
    "middle": _middle,
    "link_inertia": lambda source, joint: float(_link_inertias(source)[source.model.jnt_dofadr[joint]]),
    "reads_link": lambda source, joint: float(joint in source.link_encoders),
    "encoder_bias": _parameter("encoder_bias", lambda *_: 0.0),
    "armature": _parameter("armature", lambda source, joint: source.model.joint(joint).armature[0]),
}
"""What an effect may ask about its joint."""


class Settings:
    """Makes a wiring's tables, and collects the values of the parameters in them that a draw may lack."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.defaults: dict[str, float] = {}

    def of(self, fact: Setting | Named) -> Setting:
        if not isinstance(fact, tuple):
            return fact
        name, self.defaults[name] = fact
        return name

    def columns(self, rows: Sequence[Mapping[str, Setting | Named]]) -> dict[str, list[Setting]]:
        return {key: [self.of(row[key]) for row in rows] for key in rows[0]}

    def link(self, effect: Effect, listed: Mapping[int, Mapping[str, str]], ids: Sequence[int], facts: Facts) -> Link:
        """Over the elements `ids`. Those that have the effect are `listed`, with the name for each property."""
        rows = []
        for i in ids:
            names = listed.get(i, {})
            row: dict[str, Setting | Named] = {}
            for prop, quantity in effect.parameters.items():
                row[prop] = names.get(prop) or names.get(quantity.otherwise, quantity.default)
            rows.append(row | {fact: facts[fact](self.source, i) for fact in effect.facts})
        return Link(effect, self.columns(rows), [i in listed for i in ids])


def wire(
    catalogue: Catalogue,
    names: Collection[str],
    residuals: Mapping[str, Residual] | None = None,
    also: Iterable[int] = (),
    last: Effect | None = None,
) -> Wiring | None:
    """None if there is nothing to run. `also` are joints to cover though they have no effect; `last` acts on all.

    The joints whose torque switch was logged get that too.
    """
    source = catalogue.source
    model = source.model
    listed = listed_effects(catalogue, names, on_joints=True)
    if source.switches:
        listed[TorqueSwitch()] = {joint: {} for joint, i in source.sole_actuators.items() if i in source.switches}
    learned = {model.joint(name).id: residual for name, residual in (residuals or {}).items()}
    joints = sorted({*(joint for by_joint in listed.values() for joint in by_joint), *learned, *also})
    if not joints:
        return None

    settings = Settings(source)
    links = [settings.link(effect, by_joint, joints, FACTS) for effect, by_joint in listed.items()]
    if learned:
        rows = [_residual_settings(source, joint, learned.get(joint)) for joint in joints]
        links.append(Link(ResidualTorque(), settings.columns(rows), [joint in learned for joint in joints]))
    if last:
        links.append(settings.link(last, {joint: {} for joint in joints}, joints, FACTS))
    links.sort(key=lambda link: link.effect.order)

    motors = []
    for joint in joints:
        constants, named = motor_settings(source, joint)
        if "lag" in named and named["lag"][0] not in names:  # so that no filter is run where none can be
            constants["lag"] = named.pop("lag")[1]
        motors.append({**constants, **named})
    actuators = [source.sole_actuators.get(joint) for joint in joints]
    controls = [0 if i is None else int(model.actuator_ctrladr[i]) for i in actuators]
    return Wiring(joints, controls, settings.columns(motors), links, settings.defaults)


def listed_effects(
    catalogue: Catalogue, names: Iterable[str], on_joints: bool
) -> dict[Effect, dict[int, dict[str, str]]]:
    """By effect, in the order of acting, and by joint: the name for each property.

    Unless `on_joints`, they are the effects that act on no joint, by actuator or body.
    """
    listed: dict[Effect, dict[int, dict[str, str]]] = {}
    for kind, i, props in catalogue.by_element(names):
        if not isinstance(kind, EffectKind):
            continue
        joint = kind.joint_of(catalogue.source, i)
        if on_joints != (joint is not None):
            continue
        for prop, name in props.items():
            needs = kind.effect.parameters[prop].needs
            if needs and props.keys().isdisjoint(needs):
                other = ParameterName(name).sibling(needs[0])
                raise InputError(f"params.yaml, parameters: {name} means nothing without {other}. List that too.")
        listed.setdefault(kind.effect, {})[i if joint is None else joint] = {p: str(n) for p, n in props.items()}
    return listed


def _residual_settings(source: Source, joint: int, residual: Residual | None) -> dict[str, Setting | Named]:
    """The weights have names, so that they can be fitted."""
    if residual is None:
        return dict.fromkeys(("low", "high", "speed", "limit", *WEIGHTS), 0.0)
    names = (str(ParameterName.of("joint", source.model.joint(joint).name, prop)) for prop in WEIGHTS)
    weights = dict(zip(WEIGHTS, zip(names, residual.weights, strict=True), strict=True))
    return {"low": residual.low, "high": residual.high, "speed": residual.speed, "limit": residual.limit, **weights}
