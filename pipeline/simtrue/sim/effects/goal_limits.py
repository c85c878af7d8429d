"""Firmware that moves its goal towards the command at no more than `slewmax` and `accelmax`.

With the distance e still to go, the goal's speed w aims at the least of the limit, the speed from which it can still
stop in time, and the speed that arrives within this step:

    w* = sign(e) min( slewmax,  2|e| / (dt/2 + √(dt²/4 + 2|e| / accelmax)),  |e| / dt )
    w[n] = clip(w*, w[n - 1] ± accelmax dt)
    goal[n] = goal[n - 1] + w[n] dt

The second term is √(2 accelmax |e|), as braking in whole steps gives it. A step of the command becomes a trapezoid.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import NO_LIMIT, TINY, Effect, Parameters, Quantity, Signals, Tensor, between

_TIME_TO_SPEED = 0.1
"""Seconds in which a joint typically reaches its full speed."""


class GoalLimits(Effect):
    """Its state is the goal and its speed. An episode starts with the goal where the joint is."""

    kind = "actuator"
    order = 10
    memory = 1.0  # servos cross their whole range in less
    parameters: ClassVar = {
        "slewmax": Quantity(
            "L/s", NO_LIMIT, lambda joint: joint.speed, nominal=3, starts=(0.8, 0.55, 1.2), is_limit=True
        ),
        "accelmax": Quantity(
            "L/s^2",
            NO_LIMIT,
            lambda joint: joint.speed / _TIME_TO_SPEED,
            nominal=10,
            starts=(1.5, 0.6, 4),
            is_limit=True,
        ),
    }

    def prepare(self, xp: Any, p: Parameters, dt: float) -> Parameters:
        return {**p, "braking": 2 / (p["accelmax"] + TINY), "speed_change": p["accelmax"] * dt}

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> tuple[Tensor, Tensor]:
        return signals.reading, signals.reading_velocity

    def step(self, xp: Any, p: Parameters, state: Any, signals: Signals, dt: float) -> tuple[Any, Signals]:
        goal, speed = state
        error = signals.command - goal
        distance = xp.abs(error)
        can_stop_from = 2 * distance / (dt / 2 + xp.sqrt(dt**2 / 4 + p["braking"] * distance))
        fastest = xp.minimum(p["slewmax"], can_stop_from)
        wanted = between(xp, error / dt, -fastest, fastest)
        speed = between(xp, wanted, speed - p["speed_change"], speed + p["speed_change"])
        goal = goal + speed * dt
        return (goal, speed), signals._replace(command=goal)
