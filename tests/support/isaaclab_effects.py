"""Run with PyTorch and Isaac Lab's source: `isaaclab_effects.py EXPORT TIMESTEP DECIMATION`.

The export's actuator, on Isaac Lab's own base class, plays `full_arm`'s commands. MuJoCo stands in for PhysX, and gets
only what that would: the links, the configuration's armature and viscous friction, and the actuator's efforts.
"""

import pickle
import sys
from pathlib import Path

import mujoco
import numpy as np
import torch
from isaaclab.utils.types import ArticulationActions

WORLDS = 3
JOINTS = ["wrist", "shoulder", "elbow"]
"""Isaac Lab has an order of its own."""


def main(folder, timestep, decimation):
    sys.path.insert(0, str(folder))
    import randomization as module

    torch.manual_seed(0)
    [cfg] = module.actuators(timestep).values()
    module.events()
    actuator = cfg.class_type(cfg, joint_names=JOINTS, joint_ids=slice(None), num_envs=WORLDS, device="cpu")
    actuator.reset(None)

    model = mujoco.MjModel.from_xml_path(str(module.MODEL))
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
    order = [model.joint(name).id for name in JOINTS]
    model.dof_frictionloss[order] = [cfg.friction[name] for name in JOINTS]
    model.dof_armature[order] = [cfg.armature[name] for name in JOINTS]
    model.dof_damping[order] = [cfg.viscous_friction[name] for name in JOINTS]
    worlds = [mujoco.MjData(model) for _ in range(WORLDS)]

    def table(rows):
        return torch.tensor(np.array(rows)[:, order], dtype=torch.float32)

    readings = []
    for k, (shoulder, elbow, wrist) in enumerate(np.load(folder / "commands.npy")):
        if k % 7 == 6:
            actuator.reset(torch.tensor([0]))
        for _ in range(decimation):
            sent = ArticulationActions(
                joint_positions=table([[shoulder, elbow, 0]] * WORLDS),
                joint_velocities=torch.zeros(WORLDS, 3),
                joint_efforts=table([[0, 0, wrist * model.actuator("wrist").gear[0]]] * WORLDS),
            )
            motion = table([data.qpos for data in worlds]), table([data.qvel for data in worlds])
            for data, efforts in zip(worlds, actuator.compute(sent, *motion).joint_efforts, strict=True):
                data.qfrc_applied[order] = efforts.numpy()
                mujoco.mj_step(model, data)
        readings.append([data.qpos.copy() for data in worlds])
    draws = {name: column.numpy() for name, column in actuator.parameters().items()}
    (folder / "run.pickle").write_bytes(pickle.dumps({"draws": draws, "readings": np.array(readings)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
