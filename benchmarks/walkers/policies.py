"""The published walking policies with a few numbers changed, as a task that runs on any simulator.

An episode holds one joystick command from a standstill. Its score is the mean of the trainers' tracking reward,
exp(-|(vx, vy, wz) - command|² / 0.25), which is 0 after a fall.
"""

from __future__ import annotations

import numpy as np
import onnx
import onnxruntime
from scipy.spatial.transform import Rotation

from simtrue.trainers.evaluate.task import State, Task
from walkers.plant import COMMANDS, Walker

PERIOD = 0.02
_GAIT_HERTZ = 1.5
HEAD_SIZES = np.array([0.2, 0.2, 0.2, 0.1, 0.1, 0.1, 0.04, 0.04, 0.08])
"""The units of a head: gains and offsets of the command, offsets of the sensed tilt, and a gain of the action."""


class Published:
    def __init__(self, walker: Walker) -> None:
        self.spec = walker.spec
        self._reach = np.array(COMMANDS[walker.name])
        self._pose = np.array(self.spec["pose"])
        graph = onnx.load(walker.folder / self.spec["onnx"])
        for end in (*graph.graph.input, *graph.graph.output):
            end.type.tensor_type.shape.dim[0].dim_param = "episode"
        del graph.graph.value_info[:]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._network = onnxruntime.InferenceSession(graph.SerializeToString(), options)

    def task(self, heads: np.ndarray, biases: np.ndarray | float = 0.0, copies: int = 1) -> Task:
        """`heads` has one row, or one per episode. `biases` add to the targets. All `copies` meet the same starts."""
        gains, offsets, tilts, scales = np.split(np.atleast_2d(heads) * HEAD_SIZES, [3, 6, 8], axis=1)

        def reset(state: State, random: np.random.Generator) -> None:
            count = len(state.qpos)
            *command, heading = np.tile(random.uniform(-1, 1, (count // copies, 4)), (copies, 1)).T
            state.qpos[:], state.qvel[:] = self._pose, 0.0
            state.qpos[:, 2] += 0.01
            state.qpos[:, 3], state.qpos[:, 6] = np.cos(np.pi * heading / 2), np.sin(np.pi * heading / 2)
            state.memory["command"] = np.column_stack(command) * self._reach
            state.memory |= {"action": np.zeros((count, len(self._pose) - 7)), "fallen": np.zeros(count, bool)}

        def act(state: State) -> np.ndarray:
            velocity, gravity = _in_base_frame(state)
            legs = 2 * np.pi * _GAIT_HERTZ * state.time + np.array([0, np.pi])
            terms = {
                "linvel": velocity + np.cross(state.qvel[:, 3:6], self.spec["imu"]),
                "gyro": state.qvel[:, 3:6],
                "gravity": gravity + np.pad(tilts, ((0, 0), (0, 1))),
                "q": state.qpos[:, 7:] - self._pose[7:],
                "dq": state.qvel[:, 6:],
                "action": state.memory["action"],
                "command": (1 + gains) * state.memory["command"] + offsets,
                "phase": np.tile([*np.cos(legs), *np.sin(legs)], (len(gravity), 1)),
            }
            seen = np.hstack([terms[name] for name in self.spec["terms"]]).astype(np.float32)
            [state.memory["action"]] = self._network.run(["continuous_actions"], {"obs": seen})
            return self._pose[7:] + biases + (1 + scales) * self.spec["scale"] * state.memory["action"]

        def reward(state: State, _action: np.ndarray) -> np.ndarray:
            velocity, gravity = _in_base_frame(state)
            state.memory["fallen"] |= (state.qpos[:, 2] < self._pose[2] / 2) | (-gravity[:, 2] < np.cos(1.0))
            error = np.column_stack([velocity[:, :2], state.qvel[:, 5]]) - state.memory["command"]
            return np.exp(-np.sum(error**2, axis=1) / 0.25) * ~state.memory["fallen"]

        return Task(act, reward, reset)


def _in_base_frame(state: State) -> tuple[np.ndarray, np.ndarray]:
    """The base's velocity, and the direction of gravity."""
    to_base = Rotation.from_quat(state.qpos[:, 3:7], scalar_first=True).inv()
    return to_base.apply(state.qvel[:, :3].copy()), to_base.apply([0.0, 0.0, -1.0])
