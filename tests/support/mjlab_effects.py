"""Run in mjlab's own Python: `mjlab_effects.py EXPORT TIMESTEP DECIMATION`. It plays `full_arm`'s commands."""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg, mdp
from mjlab.managers.event_manager import EventTermCfg
from mjlab.managers.observation_manager import ObservationGroupCfg, ObservationTermCfg
from mjlab.managers.scene_entity_config import SceneEntityCfg
from mjlab.scene import SceneCfg
from mjlab.sim import MujocoCfg, SimulationCfg

WORLDS = 3


def main(folder, timestep, decimation):
    sys.path.insert(0, str(folder))
    import randomization as module

    read = ObservationTermCfg(func=module.joint_pos, params={"asset_cfg": SceneEntityCfg("robot")})
    cfg = ManagerBasedRlEnvCfg(
        scene=SceneCfg(num_envs=WORLDS, entities={"robot": module.robot()}, env_spacing=0.0),
        sim=SimulationCfg(mujoco=MujocoCfg(timestep=timestep)),
        decimation=decimation,
        episode_length_s=100.0,
        seed=0,
        actions={
            "targets": mdp.JointPositionActionCfg(entity_name="robot", actuator_names=("shoulder", "elbow")),
            "torque": mdp.JointEffortActionCfg(entity_name="robot", actuator_names=("wrist",)),
        },
        events={"start": EventTermCfg(func=mdp.reset_scene_to_default, mode="reset"), **module.events()},
        observations={"actor": ObservationGroupCfg({"joint_pos": read})},
    )
    env = ManagerBasedRlEnv(cfg, "cpu")
    commands = torch.tensor(np.load(folder / "commands.npy"), dtype=torch.float32)
    for episode in (commands[:10], commands):  # the first must leave no trace
        env.reset()
        readings = []
        for k, command in enumerate(episode):
            if k % 7 == 6:  # nor must a world that restarts disturb the others
                env.reset(env_ids=torch.tensor([0]))
            readings.append(env.step(command.expand(WORLDS, -1))[0]["actor"].numpy().copy())
    draws = {name: column.numpy() for name, column in module.parameters(env).items()}
    (folder / "run.pickle").write_bytes(pickle.dumps({"draws": draws, "readings": np.array(readings)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
