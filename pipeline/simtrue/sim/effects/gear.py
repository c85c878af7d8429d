"""Play and give between a rotor and its link. The rotor has the joint's armature J, damping and friction.

MuJoCo's joint is the link, so a model keeps its joints. The rotor is integrated here, as the twist δ and its rate u
against the link. With the stiffness k, the damping c, and x as δ clipped to the play ±backlash/2, the link gets

    push = k (δ - x) + c u
    T = push - clip(push, -c (backlash/2 + x) / dt, c (backlash/2 - x) / dt)

The second term is what the teeth's free travel absorbs within the step, so they never pull, and T is continuous. That
is the backlash model of Nordin, Galic and Gutman (1997), without its state.

A step of dt can follow the twist only while k dt² + 2 c dt < 4 m, where m = (1/J + 1/I)⁻¹ and I is the link's inertia.
A stiffer gear gets an inertia μ against twisting alone, which makes up the difference (selective mass scaling). That
slows a vibration which the step could not resolve, and leaves the gear's deflection and the joint's motion as they are:

    (J + μ) ω' - μ v' = τ - T,        (I + μ) v' - μ ω' = T + the link's other torques.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import TINY, Effect, Parameters, Quantity, Signals, Tensor, between

_UNSTATED = -1.0
_DAMPING_RATIO = 0.05
"""Of the rotor on its spring, where `gear_damping` is not listed. Belts and harmonic drives have 0.02 to 0.1."""
_TEETH_DAMPING = 0.75
"""Without `gear_stiffness`, teeth are as stiff as the step allows, k = m / dt². This c dt / m stops their bounce."""
_LEAST_TEETH_MASS = 0.1
"""Of the rotor's inertia. It keeps the teeth stiff behind a link that weighs next to nothing."""
_STABILITY_MARGIN = 1.5
"""For a link that is lighter than the model's."""
_TYPICAL_TWIST = 0.02
"""Of a joint's travel, under its motor's full torque."""


class Gear(Effect):
    """Its state is (δ, u, share, time): once the link has moved, u grows by share × v, and δ by time × u."""

    order = 80
    facts = ("link_inertia", "reads_link", "armature")
    estimated = (0.05, 3.0)
    is_gear = True
    parameters: ClassVar = {
        "backlash": Quantity("L", 0.0, lambda joint: joint.travel / 40, starts=(1, 0.3, 3)),
        "gear_stiffness": Quantity(
            "F/L",
            _UNSTATED,
            lambda joint: joint.torque / (_TYPICAL_TWIST * joint.travel),
            nominal=1,
            starts=(1, 0.25, 4),
            is_limit=True,
            has_many_minima=True,
        ),
        "gear_damping": Quantity(
            "F s/L",
            _UNSTATED,
            lambda joint: joint.torque / joint.speed / 2,
            starts=(0.5,),
            needs=("gear_stiffness",),
        ),
    }

    def prepare(self, xp: Any, p: Parameters, dt: float) -> Parameters:
        rotor = p["armature"]
        reduced = rotor * p["link_inertia"] / (rotor + p["link_inertia"] + TINY)
        teeth = xp.maximum(reduced, _LEAST_TEETH_MASS * rotor) + TINY
        is_soft = p["gear_stiffness"] >= 0
        k = xp.where(is_soft, p["gear_stiffness"], teeth / dt**2)
        usual_damping = xp.where(is_soft, 2 * _DAMPING_RATIO * xp.sqrt(k * rotor), _TEETH_DAMPING * teeth / dt)
        c = xp.where(p["gear_damping"] >= 0, p["gear_damping"], usual_damping)
        shortfall = _STABILITY_MARGIN * (k * dt**2 + 2 * c * dt) / 4 - reduced
        mu = shortfall * (shortfall > 0)
        return {"k": k, "c": c, "mu": mu, "half": p["backlash"] / 2, "reads_rotor": 1 - p["reads_link"]}

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> tuple[Tensor, ...]:
        return (xp.zeros_like(p["k"]),) * 4

    def sense(self, xp: Any, p: Parameters, state: Any, signals: Signals) -> tuple[Any, Signals]:
        twist, rate, share, time = state
        rate = rate + share * signals.link_velocity
        twist = twist + time * rate
        zero = xp.zeros_like(twist)
        return (twist, rate, zero, zero), signals._replace(
            position=signals.position + twist,
            velocity=signals.velocity + rate,
            reading=signals.reading + p["reads_rotor"] * twist,
            reading_velocity=signals.reading_velocity + p["reads_rotor"] * rate,
        )

    def step(self, xp: Any, p: Parameters, state: Any, signals: Signals, dt: float) -> tuple[Any, Signals]:
        twist, rate, zero, _ = state
        travelled = between(xp, twist, -p["half"], p["half"])
        push = p["k"] * (twist - travelled) + p["c"] * rate
        per_travel = p["c"] / dt
        passed = push - between(xp, push, -per_travel * (p["half"] + travelled), per_travel * (p["half"] - travelled))

        # The rotor's dampers act implicitly, as MuJoCo's do. Friction is what would stop it, as far as it can.
        speed = signals.velocity
        rotor = signals.armature + dt * (signals.damping + signals.kd) + TINY
        inertia = rotor + p["mu"]
        free = signals.torque + signals.load - signals.damping * speed - passed
        net = free - between(xp, free + inertia * speed / dt, -signals.friction, signals.friction)
        share = p["mu"] / inertia
        next_speed = speed + dt * net / inertia - share * signals.link_velocity

        on_link = passed + share * net
        after = signals._replace(load=on_link - signals.torque, friction=zero, damping=zero, armature=share * rotor)
        return (twist, next_speed, share - 1, zero + dt), after
