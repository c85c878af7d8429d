"""Whether a scene is the exported model with a world around it, as draws take it to be."""

from collections.abc import Callable
from typing import Any

import numpy as np

from simtrue.sim.actuation import Layout
from simtrue.trainers.export.stock.entries import Entries


def refuse_other_scene(
    robot: Any, scene: Any, layout: Layout, entries: Entries, id_of: Callable[[str, str], int]
) -> None:
    """`scene` is a model of MuJoCo's or of MJX's. Stock tasks overwrite gains, and let their floor decide contacts."""
    regained = []
    for (actuator, _), is_loop in zip(layout.controls, layout.settings["is_loop"], strict=True):
        ours, theirs = robot.actuator(actuator.label), id_of("actuator", actuator.label)
        spring, damper = np.asarray(scene.actuator_biasprm)[theirs, 1:3]
        is_kd_drawn = (theirs, 2) in entries.get("actuator_biasprm", {})
        is_gain_drawn = (theirs, 0) in entries.get("actuator_gainprm", {})
        is_scaled = not is_gain_drawn and not np.isclose(scene.actuator_gainprm[theirs, 0], ours.gainprm[0])
        loses_kd = ours.biasprm[2] and not damper and not is_kd_drawn and "dof_damping" in entries
        if (is_loop and (spring or is_scaled)) or loses_kd:
            regained.append(actuator.label)
    if regained:
        raise ValueError(
            f"The model keeps the gains of {', '.join(regained)} otherwise than MODEL does, so draws spoil them. "
            "Use wrap(env), which finds them."
        )

    drawn = {geom for field in ("geom_friction", "geom_solref") for geom, _ in entries.get(field, {})}
    is_static = np.asarray(scene.body_weldid)[scene.geom_bodyid] == 0
    collides = (np.asarray(scene.geom_contype) | scene.geom_conaffinity) != 0
    ground = [geom for geom in np.flatnonzero(is_static & collides).tolist() if geom not in drawn]
    priority = np.asarray(scene.geom_priority)
    if drawn and ground and priority[ground].max() > priority[list(drawn)].max():
        raise ValueError(
            "The model's ground has a higher priority than the feet, so their drawn friction would have no effect. "
            "Use wrap(env), or lower that priority."
        )
