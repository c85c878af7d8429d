"""Cases on a chain. Its model can be exactly right, unless the settings are at fault."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from fresh.case import Case, between, misjudged, sign
from fresh.chain import PASSIVE, Chain


def right_model(random: Generator, servo: bool, joints: tuple[int, int], auto: bool = False) -> Case:
    chain = Chain(random, int(random.choice(joints)), servo)
    case = chain.case(chain.of_joints(*PASSIVE))
    if auto:
        case.settings = {"auto": True}
    return case


def command_delay(random: Generator) -> Case:
    chain = _small_chain(random)
    delays = [f"actuator.{name}.delay" for name in chain.names]
    for name in delays:
        chain.draw_delay(name, 0.005, 0.045)
    return chain.case(chain.of_joints(*PASSIVE) + delays)


def repeating_commands(random: Generator) -> Case:
    """A staircase is played over and over. The delay's bound is under its period, so the truth is the only answer."""
    chain = Chain(random, 1, servo=True)
    period = between(random, 0.4, 0.8)
    chain.draw_delay("actuator.j0.delay", 0.05 * period, 0.4 * period)
    levels = np.tile([1.0, -1.0], 3) * random.uniform(0.3, 1, 6)
    stair = (chain.time / period * len(levels)).astype(int) % len(levels)
    log = chain.log(chain.command_sizes * levels[stair, None])
    entries = {"actuator.j0.delay": {"bounds": [0, 0.5 * period]}}
    return chain.case([*chain.of_joints("armature", "damping"), *entries], {"run": log}, **entries)


def late_sensor(random: Generator) -> Case:
    chain = _small_chain(random)
    chain.logs_speed = True
    chain.draw_delay("signal.qvel.j0.delay", 0.005, 0.03)
    chain.values["signal.qvel.j0.gain"] = 1 + sign(random) * between(random, 0.03, 0.2)
    chain.values["signal.qvel.j0.bias"] = sign(random) * between(random, 0.03, 0.3)
    sensor = [f"signal.qvel.j0.{prop}" for prop in ("delay", "gain", "bias")]
    return chain.case(chain.of_joints("armature", "damping") + sensor)


def known_payload(random: Generator) -> Case:
    """Only the payload tells the link's mass from the motor's strength."""
    chain = Chain(random, 1, servo=False, seconds=4.0)
    chain.values["actuator.j0.strength"] = misjudged(random, 1.0, most=1.4)
    empty = {"body.payload.mass": chain.values["body.payload.mass"]}
    logs = {"empty": chain.log()}
    loaded = {"body.payload.mass": float(chain.values["body.link0.mass"] * between(random, 0.15, 0.6))}
    chain.values |= loaded
    logs["loaded"] = chain.log()
    case = chain.case(["body.link0.mass", "actuator.j0.strength", "joint.j0.damping"], logs, empty)
    case.settings["conditions"] = {"loaded": loaded}
    return case


def centre_of_mass(random: Generator) -> Case:
    chain = _small_chain(random)
    link = f"body.link{len(chain.names) - 1}"
    chain.values[f"{link}.com_x"] = sign(random) * chain.lengths[-1] * between(random, 0.05, 0.3)
    fitted = [f"{link}.com_x", f"{link}.com_z", *chain.of_joints("damping")]
    guess = {f"{link}.com_x": 0.0, f"{link}.com_z": misjudged(random, chain.values[f"{link}.com_z"], most=1.5)}
    return chain.case(fitted, shipped=guess)


def encoder_bias(random: Generator) -> Case:
    chain = _small_chain(random)
    for name in chain.of_joints("encoder_bias"):
        chain.values[name] = sign(random) * between(random, 0.01, 0.1)
    return chain.case(chain.of_joints("damping", "frictionloss", "encoder_bias"))


def light_link(random: Generator, integrator: str = "implicitfast") -> Case:
    """The rotor has over 100 times the link's inertia, and the model has none. Under Euler that model blows up."""
    chain = Chain(random, 1, servo=True)
    chain.integrator = integrator
    chain.values["body.link0.mass"] *= between(random, 2e-4, 1e-3)
    chain.values["body.payload.mass"] = 1e-5
    chain.values["joint.j0.frictionloss"] = 0.0
    chain.draw_delay("actuator.j0.delay", 0.004, 0.015)
    passive = chain.of_joints("armature", "damping")
    return chain.case([*passive, "actuator.j0.delay"], shipped=dict.fromkeys(passive, 0.0))


def chaotic_pendulum(random: Generator) -> Case:
    """Two links tumble from near the top. Only their positions are logged."""
    chain = Chain(random, 2, servo=False, seconds=8.0)
    chain.logs_speed = False
    chain.headings[:] = 0
    chain.start = np.array([random.uniform(2.4, 3.0), random.uniform(-1.5, 1.5)])
    chain.command_sizes *= 0.4
    for name in chain.names:
        chain.values[f"joint.{name}.armature"] *= 0.1
        chain.values[f"joint.{name}.damping"] *= 0.02
        chain.values[f"joint.{name}.frictionloss"] = 0.0
    masses = ["body.link0.mass", "body.link1.mass"]
    guess = {name: misjudged(random, chain.values[name], most=1.5) for name in masses}
    return chain.case(masses + chain.of_joints("damping"), shipped=guess)


def one_at_a_time(random: Generator) -> Case:
    """Each joint has its turn, while the servos hold the others. The last turn ends in the held-out data."""
    chain = Chain(random, 3, servo=True, seconds=9.0)
    turn = chain.time // 3.0
    fade = np.minimum(1, 4 * np.abs(np.sin(np.pi * chain.time / 3.0)))
    is_moving = turn[:, None] == random.permutation(3)
    log = chain.log(chain.commands() * is_moving * fade[:, None])
    return chain.case(chain.of_joints(*PASSIVE), {"run": log})


def days_that_differ(random: Generator) -> Case:
    """The range must hold every day's value. The last log is held out, so its value lies between the others."""
    chain = Chain(random, 1, bool(random.random() < 0.5), seconds=4.0)
    name = str(random.choice(chain.of_joints("damping", "frictionloss")))
    middle = chain.values[name]
    spread = between(random, 0.1, 0.3)
    offsets = [*random.permutation([-1, 1, random.uniform(-1, 1)]), random.uniform(-1, 1)]
    daily = [float(middle * (1 + spread * offset)) for offset in offsets]
    logs = {}
    for day, value in enumerate(daily):
        chain.values[name] = value
        logs[f"day{day}"] = chain.log()
    case = chain.case(chain.of_joints(*PASSIVE), logs)
    case.truth[name] = daily
    return case


def bound_too_tight(random: Generator) -> Case:
    """No range can pass the user's own bound, so that one value is not judged. The finding is."""
    chain = _small_chain(random)
    name = str(random.choice(chain.of_joints(*PASSIVE)))
    high = float(chain.values[name] * between(random, 0.4, 0.8))
    case = chain.case(chain.of_joints(*PASSIVE), shipped={name: high / 2}, **{name: {"bounds": [0, high]}})
    del case.truth[name]
    case.is_expressible = False
    case.cause = {name}
    case.warning = "at_bound"
    return case


def left_out(random: Generator) -> Case:
    """The model has 0 for one passive value, and the settings do not list it."""
    chain = _small_chain(random)
    fitted = chain.of_joints(*PASSIVE)
    name = fitted.pop(random.integers(len(fitted)))
    case = chain.case(fitted, shipped={name: 0.0})
    case.is_expressible = False
    case.cause = {name}
    if name.endswith("damping"):  # a servo's speed gain gives the same torque
        case.cause.add(name.replace("joint", "actuator").replace("damping", "kd"))
    case.warning = "missing_parameter"
    return case


def _small_chain(random: Generator) -> Chain:
    return Chain(random, int(random.integers(1, 3)), servo=bool(random.random() < 0.5))
