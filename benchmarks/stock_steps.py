"""The cost of a step of a trainer's stock task with the identified robot in it, over that of the task as it comes.

    python benchmarks/stock_steps.py [go1 g1] [--worlds 64]

It fits the shared walks, and times each trainer in its own Python, on the CPU. The target is 1.3.
It needs `make trainers`, and SIMTRUE_SHARED.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests/support"))
TASKS = {
    "mjlab": {"go1": "Mjlab-Velocity-Flat-Unitree-Go1", "g1": "Mjlab-Velocity-Flat-Unitree-G1"},
    "playground": {"go1": "Go1JoystickFlatTerrain", "g1": "G1JoystickFlatTerrain"},
}
PYTHONS = {"mjlab": ROOT / ".tools/trainers/bin/python", "playground": ROOT / ".tools/playground/bin/python"}
_ROUNDS, _STEPS = 5, 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="*", default=["go1", "g1"])
    parser.add_argument("--worlds", type=int, default=64)
    parser.add_argument("--inside", nargs=2, metavar=("TRAINER", "EXPORT"), help="Time this export, in this Python")
    options = parser.parse_args()
    if options.inside:
        return timed(*options.inside, options.robots[0], options.worlds)

    print("| trainer | robot | stock, ms | identified, ms | ratio |\n|---|---|---|---|---|", flush=True)
    for robot in options.robots:
        with tempfile.TemporaryDirectory() as name:
            folder = shutil.copytree(Path(os.environ["SIMTRUE_SHARED"], "cases/policies", robot), Path(name, robot))
            folder.chmod(0o755)
            subprocess.run(["simtrue", "fit"], cwd=folder, check=True, capture_output=True)
            for trainer, python in PYTHONS.items():
                export = ["simtrue", "export", robot, "--for", trainer, "--to", trainer]
                subprocess.run(export, cwd=folder, check=True, capture_output=True)
                line = [python, __file__, robot, f"--worlds={options.worlds}", "--inside", trainer, folder / trainer]
                print(subprocess.run(line, check=True, capture_output=True, text=True).stdout.splitlines()[-1])


def timed(trainer: str, export: str, robot: str, worlds: int) -> None:
    """The two take turns, and the quickest round of each counts."""
    sys.path.insert(0, export)
    steps = (in_mjlab if trainer == "mjlab" else in_playground)(TASKS[trainer][robot], worlds)
    rounds = [[_seconds_of(step) for step in steps] for _ in range(1 + _ROUNDS)][1:]
    stock, ours = (1000 * min(own) for own in zip(*rounds, strict=True))
    print(f"| {trainer} | {robot} | {stock:.0f} | {ours:.0f} | {ours / stock:.2f} |")


def _seconds_of(step: Callable[[], object]) -> float:
    start = time.process_time()
    for _ in range(_STEPS):
        step()
    return (time.process_time() - start) / _STEPS


def in_mjlab(task: str, worlds: int) -> list[Callable[[], object]]:
    import mjlab.tasks  # noqa: F401  it registers the stock tasks
    import randomization
    import torch
    from mjlab.envs import ManagerBasedRlEnv
    from mjlab.tasks.registry import load_env_cfg

    def stepper(cfg):
        cfg.scene.num_envs = worlds
        env = ManagerBasedRlEnv(cfg, "cpu")
        env.reset()
        return lambda: env.step(0.3 * torch.randn(env.action_space.shape))

    torch.set_num_threads(1)
    return [stepper(load_env_cfg(task)), stepper(randomization.apply(load_env_cfg(task)))]


def in_playground(task: str, worlds: int) -> list[Callable[[], object]]:
    import jax
    import randomization
    from mujoco_playground import registry, wrapper

    import playground_stock

    keys = jax.random.split(jax.random.PRNGKey(0), worlds)

    def stepper(env):
        ranges = registry.get_domain_randomizer(task)
        batch = wrapper.wrap_for_brax_training(env, randomization_fn=lambda model: ranges(model, keys))
        states, step = [jax.jit(batch.reset)(keys)], jax.jit(batch.step)
        action = 0.3 * jax.random.normal(keys[0], (worlds, env.action_size))
        return lambda: states.append(jax.block_until_ready(step(states.pop(), action)))

    [meshes] = ROOT.glob(".tools/trainers/lib/*/site-packages/mjlab/asset_zoo/robots")
    stock = playground_stock.load(task, "jax", meshes)
    return [stepper(stock), stepper(randomization.wrap(stock))]


if __name__ == "__main__":
    main()
