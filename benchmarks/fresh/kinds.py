"""Every kind of case, by name. Kinds whose names differ only after the slash have the same robot and logs."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from functools import partial

import numpy as np

from fresh import arms, hidden, mechanisms
from fresh.case import Case
from own_plant import CONTROL

KINDS: dict[str, Callable[[np.random.Generator], Case]] = {
    "torques_1_2/listed": partial(arms.right_model, servo=False, joints=(1, 2)),
    "torques_1_2/auto": partial(arms.right_model, servo=False, joints=(1, 2), auto=True),
    "torques_3_4/listed": partial(arms.right_model, servo=False, joints=(3, 4)),
    "servos_1_2/listed": partial(arms.right_model, servo=True, joints=(1, 2)),
    "servos_1_2/auto": partial(arms.right_model, servo=True, joints=(1, 2), auto=True),
    "servos_3_4/listed": partial(arms.right_model, servo=True, joints=(3, 4)),
    "servos_3_4/auto": partial(arms.right_model, servo=True, joints=(3, 4), auto=True),
    "command_delay": arms.command_delay,
    "repeating_commands": arms.repeating_commands,
    "late_sensor": arms.late_sensor,
    "known_payload": arms.known_payload,
    "centre_of_mass": arms.centre_of_mass,
    "encoder_bias": arms.encoder_bias,
    "light_link": arms.light_link,
    "unstable_as_shipped": partial(arms.light_link, integrator="Euler"),
    "chaotic_pendulum": arms.chaotic_pendulum,
    "one_at_a_time": arms.one_at_a_time,
    "days_that_differ": arms.days_that_differ,
    "bound_too_tight": arms.bound_too_tight,
    "left_out": arms.left_out,
    "mimic_joint": mechanisms.mimic_joint,
    "noisy_height": mechanisms.noisy_height,
    "gripper": mechanisms.gripper,
    "tossed_box": mechanisms.tossed_box,
    "nothing_hidden/listed": partial(hidden.hidden_effect, effect=CONTROL, mode="listed"),
    "nothing_hidden/auto": partial(hidden.hidden_effect, effect=CONTROL, mode="auto"),
}
for _effect in hidden.EFFECTS:
    for _mode in hidden.MODES:
        KINDS[f"{_effect}/{_mode}"] = partial(hidden.hidden_effect, effect=_effect, mode=_mode)


def generate(kind: str, seed: int) -> Case:
    robot = kind.partition("/")[0]
    return KINDS[kind](np.random.default_rng([seed, zlib.crc32(robot.encode())]))
