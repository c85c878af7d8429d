"""Run in mjlab's own Python: `mjlab_flight.py EXPORT TIMESTEP`. It flies EXPORT/commands.npy into EXPORT/run.pickle."""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg, mdp
from mjlab.managers.event_manager import EventTermCfg
from mjlab.scene import SceneCfg
from mjlab.sim import MujocoCfg, SimulationCfg


def main(folder, timestep):
    sys.path.insert(0, str(folder))
    import randomization as module

    cfg = ManagerBasedRlEnvCfg(
        scene=SceneCfg(num_envs=2, entities={"robot": module.robot()}),
        sim=SimulationCfg(mujoco=MujocoCfg(timestep=timestep)),
        decimation=1,
        episode_length_s=100.0,
        actions={"all": mdp.SiteEffortActionCfg(entity_name="robot", actuator_names=("m.",))},
        events={"start": EventTermCfg(func=mdp.reset_scene_to_default, mode="reset"), **module.events()},
    )
    env = ManagerBasedRlEnv(cfg, "cpu")
    env.reset()
    qvel = []
    for command in np.load(folder / "commands.npy"):
        env.step(torch.tensor(command, dtype=torch.float32).expand(2, -1))
        qvel.append(env.sim.data.qvel[1].numpy().copy())
    (folder / "run.pickle").write_bytes(pickle.dumps({"qvel": np.array(qvel)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
