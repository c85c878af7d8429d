"""Run in Playground's own Python: `playground_stock.py EXPORT TASK IMPL MESHES`. It wraps a stock task, and plays it.

Playground would clone Menagerie for its meshes, which are only drawn. MESHES is mjlab's folder of robots, which has them.
"""

import contextlib
import io
import pickle
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from etils import epath
from mujoco_playground import registry, wrapper
from mujoco_playground._src import mjx_env

import run_lines

WORLDS, STEPS = 2, 25
OPTIONS = ("timestep", "iterations", "ls_iterations", "integrator", "cone", "impratio")


def use_meshes(meshes):
    mjx_env.MENAGERIE_PATH = epath.Path(tempfile.mkdtemp())
    for robot in Path(meshes).glob("unitree_*"):
        Path(mjx_env.MENAGERIE_PATH, robot.name).symlink_to(robot / "xmls")


def load(task, impl, meshes):
    use_meshes(meshes)
    quiet = {"impl": impl, "naconmax": 2048, "noise_config.level": 0.0}
    return registry.load(task, config_overrides=quiet | ({"push_config.enable": False} if "G1" in task else {}))


def main(folder, task, impl, meshes):
    if task == "lines.py":
        use_meshes(meshes)
        return run_lines.main(folder)
    sys.path.insert(0, str(folder))
    import randomization

    stock = load(task, impl, meshes)
    stock.mj_model.opt.iterations = stock.mj_model.opt.ls_iterations = 12  # cut short, no two solvers agree
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        env = randomization.wrap(stock)
    keys = jax.random.split(jax.random.PRNGKey(0), WORLDS)
    their_ranges = registry.get_domain_randomizer(task)
    batch = wrapper.wrap_for_brax_training(env, STEPS, randomization_fn=lambda model: their_ranges(model, keys))
    state, step = jax.jit(batch.reset)(keys), jax.jit(batch.step)
    draws = jax.vmap(env.robot.parameters)(state.info["robot"])
    first_picks = state.info["robot"]["pick"]
    run = {"qpos": [state.data.qpos], "qvel": state.data.qvel, "targets": []}
    for k in range(STEPS + 1):
        action = 0.3 * np.sin(0.6 * k) * np.cos(np.arange(env.action_size))
        state = jax.tree.map(lambda x: x.astype(x.dtype), state)  # a weak type would compile the step twice
        state = step(state, np.tile(action, (WORLDS, 1)))
        if k < STEPS - 1:
            run["qpos"].append(state.data.qpos)
            run["targets"].append(stock._default_pose + stock._config.action_scale * action)
    run = {key: np.array(value) for key, value in run.items()} | {
        "draws": {name: np.array(column) for name, column in draws.items()},
        "draws_anew": bool(np.all(state.info["robot"]["pick"] != first_picks)),
        "printed": printed.getvalue(),
        "sizes": [each.observation_size for each in (stock, env)],
        "options": [{name: getattr(each.mj_model.opt, name) for name in OPTIONS} for each in (stock, env)],
    }
    (folder / "run.pickle").write_bytes(pickle.dumps(run))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
