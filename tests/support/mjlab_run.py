"""Run in mjlab's own Python: `mjlab_run.py EXPORT TIMESTEP`. It drives an export, and saves EXPORT/run.pickle."""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from mjlab.entity import EntityCfg
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg, mdp
from mjlab.managers.event_manager import EventTermCfg
from mjlab.managers.observation_manager import ObservationGroupCfg, ObservationTermCfg
from mjlab.scene import SceneCfg
from mjlab.sim import MujocoCfg, SimulationCfg

WORLDS, DECIMATION, STEPS, START = 6, 2, 40, 0.3
FIELDS = ("dof_damping", "dof_armature", "dof_frictionloss", "dof_invweight0", "body_mass", "geom_friction", "qpos0")


def build(module, timestep):
    """A loose box comes first, so none of the robot's ids is what it was in its own model."""
    box = '<mujoco><worldbody><body name="box"><freejoint/><geom size="0.1" contype="0" conaffinity="0"/></body></worldbody></mujoco>'
    start = EntityCfg.InitialStateCfg(pos=(0, 0, 2), joint_pos={".*": START})
    entities = {
        "box": EntityCfg(spec_fn=lambda: module.mujoco.MjSpec.from_string(box)),
        "bot": module.robot(init_state=start),
    }
    by_effort = any(command == "effort" for _, command in module.DRIVES)
    action = mdp.JointEffortActionCfg if by_effort else mdp.JointPositionActionCfg
    options = {} if by_effort else {"use_default_offset": False}
    groups = {"teacher": {"draws": ObservationTermCfg(func=module.normalized, params={"entity": "bot"})}}
    groups |= {name: {name: term} for name, term in module.observations(timestep * DECIMATION, "bot").items()}
    cfg = ManagerBasedRlEnvCfg(
        scene=SceneCfg(num_envs=WORLDS, entities=entities, env_spacing=0.0),
        sim=SimulationCfg(mujoco=MujocoCfg(timestep=timestep), njmax=300),
        decimation=DECIMATION,
        episode_length_s=100.0,
        seed=0,
        actions={"all": action(entity_name="bot", actuator_names=(".*",), **options)},
        events={"start": EventTermCfg(func=mdp.reset_scene_to_default, mode="reset"), **module.events("bot")},
        observations={name: ObservationGroupCfg(terms, enable_corruption=True) for name, terms in groups.items()},
    )
    return ManagerBasedRlEnv(cfg, "cpu")


def state(module, env):
    fields = {name: getattr(env.sim.model, name)[:].numpy().copy() for name in FIELDS}
    return fields | {"draws": {name: x.numpy().copy() for name, x in module.parameters(env, "bot").items()}}


def main(folder, timestep):
    sys.path.insert(0, str(folder))
    import randomization as module

    env = build(module, timestep)
    states = [state(module, env)]
    for _ in range(5):
        env.reset()
        states.append(state(module, env))
    commands = START + 0.4 * np.cos(np.arange(STEPS) * 0.35)
    qpos, seen = [], []
    for k, command in enumerate(commands):
        if k % 3 == 2:  # world 0 restarts again and again, which must not disturb the others
            env.reset(env_ids=torch.tensor([0]))
        observed = env.step(torch.full(env.action_space.shape, float(command)))[0]
        qpos.append(env.scene["bot"].data.joint_pos.numpy().copy())
        seen.append({name: x.numpy().copy() for name, x in observed.items()})
    assert "simtrue" not in sys.modules
    run = {
        "states": [*states, state(module, env)],
        "commands": np.repeat(commands, DECIMATION),
        "qpos": np.array(qpos),
        "seen": {name: np.array([step[name] for step in seen]) for name in seen[0]},
    }
    (folder / "run.pickle").write_bytes(pickle.dumps(run))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
