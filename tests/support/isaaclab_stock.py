"""Run with Isaac Lab's source: `isaaclab_stock.py EXPORT`. It applies the export to its stock Go1 task."""

import pickle
import sys
from pathlib import Path

from isaaclab.sim.schemas.schemas_actuators import validate_newton_native_actuator_cfgs
from isaaclab_tasks.contrib.velocity.config.go1.flat_env_cfg import UnitreeGo1FlatEnvCfg


def main(folder):
    sys.path.insert(0, str(folder))
    import randomization

    stock = UnitreeGo1FlatEnvCfg()
    cfg = randomization.apply(stock)
    try:
        refusal = validate_newton_native_actuator_cfgs(cfg.scene.robot.actuators)
    except ValueError as error:
        refusal = str(error)
    run = {
        "refusal": refusal,
        "use_newton_actuators": [each.sim.use_newton_actuators for each in (stock, cfg)],
        "events": [[name for name, term in vars(each.events).items() if term] for each in (stock, cfg)],
        "com_range": cfg.events.robot_com_1.params["com_range"],
    }
    (folder / "run.pickle").write_bytes(pickle.dumps(run))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
