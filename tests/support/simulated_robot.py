"""A pendulum that runs in real time, in a process of its own, and answers one JSON line with another."""

import json
import sys
import time

import mujoco

model = mujoco.MjModel.from_xml_path(sys.argv[1])
data, began = mujoco.MjData(model), time.perf_counter()
for line in sys.stdin:
    while data.time + model.opt.timestep / 2 < time.perf_counter() - began:
        mujoco.mj_step(model, data)
    if commands := json.loads(line):
        data.ctrl[0] = commands["ctrl.drive"]
    print(json.dumps({"qpos.hinge": data.qpos[0]}), flush=True)
