"""A random torque that stands for what the model lacks: an Ornstein-Uhlenbeck process, which is stationary at once.

    z[n] = a z[n - 1] + √(1 - a²) w[n],    a = exp(-dt / disturbance_time)

A wrong damping errs by the speed v, and a wrong gain or mass by the motor's torque u. So a joint's may grow with both:

    τ = z √(disturbance² + (disturbance_speed v)² + (disturbance_load u)²)

w is standard normal, and comes from the host. A host that draws none, as a fit does not, gets no torque.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import TINY, Effect, Parameters, Quantity, Signals, Tensor

USUAL_TIME = 0.3
"""Seconds, where it is not listed. The errors of real servos last about that long."""


class Disturbance(Effect):
    """Its state is z, and the share a of it that is kept, which is 0 before an episode's first step."""

    order = 75
    is_random = True
    parameters: ClassVar = {
        "disturbance": Quantity("F", 0.0, lambda joint: joint.friction),
        "disturbance_speed": Quantity("F s/L", 0.0, lambda joint: joint.friction / joint.speed, needs=("disturbance",)),
        "disturbance_load": Quantity("1", 0.0, lambda joint: joint.friction / joint.torque, needs=("disturbance",)),
        "disturbance_time": Quantity("s", USUAL_TIME, lambda _: USUAL_TIME, nominal=1, needs=("disturbance",)),
    }

    def prepare(self, xp: Any, p: Parameters, dt: float) -> Parameters:
        return {**p, "retention": xp.exp(-dt / (p["disturbance_time"] + TINY))}

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> tuple[Tensor, Tensor]:
        return (xp.zeros_like(p["retention"]),) * 2

    def step(self, xp: Any, p: Parameters, state: Any, signals: Signals, dt: float) -> tuple[Any, Signals]:
        z, kept = state
        z = kept * z + xp.sqrt(1 - kept**2) * signals.noise
        return (z, p["retention"]), signals._replace(load=signals.load + self.size(xp, p, signals) * z)

    def size(self, xp: Any, p: Parameters, signals: Signals) -> Tensor:
        by_speed = p["disturbance_speed"] * signals.velocity
        by_load = p["disturbance_load"] * signals.torque
        return xp.sqrt(p["disturbance"] ** 2 + by_speed**2 + by_load**2)


class BodyDisturbance(Disturbance):
    """Six such processes: a force along each of a free body's axes, and a torque about each."""

    kind = "body"
    parameters: ClassVar = {
        "disturbance": Quantity("N", 0.0, lambda body: body.friction),
        "disturbance_torque": Quantity("N m", 0.0, lambda body: body.torque),
        "disturbance_torque_z": Quantity("N m", 0.0, lambda body: body.torque, otherwise="disturbance_torque"),
        "disturbance_time": Quantity(
            "s",
            USUAL_TIME,
            lambda _: USUAL_TIME,
            nominal=1,
            needs=("disturbance", "disturbance_torque", "disturbance_torque_z"),
        ),
    }

    def prepare(self, xp: Any, p: Parameters, dt: float) -> Parameters:
        sizes = xp.stack([p["disturbance"]] * 3 + [p["disturbance_torque"]] * 2 + [p["disturbance_torque_z"]])
        times = xp.stack([p["disturbance_time"]] * 6)
        return super().prepare(xp, {"disturbance": sizes, "disturbance_time": times}, dt)

    def size(self, xp: Any, p: Parameters, signals: Signals) -> Tensor:
        return p["disturbance"]
