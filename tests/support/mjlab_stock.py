"""Run in mjlab's own Python: `mjlab_stock.py EXPORT TASK`. It applies the export to a stock task, and plays it."""

import copy
import pickle
import sys
from pathlib import Path

import mjlab.tasks  # noqa: F401  it registers the stock tasks
import mujoco
import numpy as np
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.rl.exporter_utils import get_base_metadata, list_to_csv_str
from mjlab.tasks.registry import load_env_cfg

WORLDS, STEPS = 2, 24
OPTIONS = ("timestep", "iterations", "ls_iterations", "integrator", "cone", "impratio")


def main(folder, task):
    sys.path.insert(0, str(folder))
    import randomization

    stock = load_env_cfg(task)
    applied = randomization.apply(stock)
    cfg = copy.deepcopy(applied)
    cfg.scene.num_envs, cfg.seed = WORLDS, 0
    del cfg.events["push_robot"]
    env = ManagerBasedRlEnv(cfg, "cpu")
    env.reset()
    data = env.sim.data
    run = {"qpos": [data.qpos.numpy().copy()], "qvel": data.qvel.numpy().copy(), "targets": [], "seen": []}
    for k in range(STEPS):
        action = 0.4 * np.sin(0.6 * k) * torch.cos(torch.arange(env.action_manager.total_action_dim))
        run["seen"].append(env.step(action.expand(WORLDS, -1))[0]["critic"].numpy().copy())
        run["qpos"].append(data.qpos.numpy().copy())
        run["targets"].append(env.scene["robot"].data.joint_pos_target[0].numpy().copy())
    stock.sim.mujoco.apply(untouched := mujoco.MjModel.from_xml_string("<mujoco/>"))
    metadata = get_base_metadata(env, "local")
    run = {key: np.array(value) for key, value in run.items()} | {
        "draws": {name: column.numpy() for name, column in randomization.parameters(env).items()},
        "metadata": {key: list_to_csv_str(x) if isinstance(x, list) else str(x) for key, x in metadata.items()},
        "options": [{name: getattr(each.opt, name) for name in OPTIONS} for each in (untouched, env.sim.mj_model)],
        "last_qvel": data.qvel.numpy(),
        "events": [list(each.events) for each in (stock, applied)],
        "kept": [
            repr([each.scene.terrain, each.rewards, each.actions, each.observations]) for each in (stock, applied)
        ],
        "soft_limits": cfg.scene.entities["robot"].articulation.soft_joint_pos_limit_factor,
    }
    (folder / "run.pickle").write_bytes(pickle.dumps(run))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
