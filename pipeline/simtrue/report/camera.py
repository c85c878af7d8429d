"""`python -m simtrue.report.camera FOLDER FPS` renders the folder's `poses.npy` of `model.mjb` to `video.webm`."""

from __future__ import annotations

import sys
from pathlib import Path

import av
import mujoco
import numpy as np

from simtrue.arrays import Array

WIDTH, HEIGHT = 560, 400
_COLOURS = ((0.25, 0.27, 0.3), (0.95, 0.55, 0.05), (0.1, 0.42, 0.9))
"""Recorded, nominal and identified."""


def main(folder: Path, fps: int) -> None:
    model, poses = mujoco.MjModel.from_binary_path(str(folder / "model.mjb")), np.load(folder / "poses.npy")
    model.vis.global_.offwidth, model.vis.global_.offheight, model.vis.quality.offsamples = WIDTH, HEIGHT, 0
    data = mujoco.MjData(model)
    camera = _aimed(model, data, poses[0])
    with mujoco.Renderer(model, HEIGHT, WIDTH) as renderer, av.open(str(folder / "video.webm"), "w") as file:
        stream = file.add_stream("libvpx", rate=fps, options={"crf": "12", "b": "900k", "deadline": "realtime"})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height, stream.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        renderer.enable_depth_rendering()
        for frame in np.swapaxes(poses, 0, 1):
            layers = []
            for pose, colour in zip(frame, _COLOURS, strict=True):
                data.qpos = pose
                mujoco.mj_kinematics(model, data)
                mujoco.mj_comPos(model, data)
                renderer.update_scene(data, camera)
                for geom in renderer.scene.geoms[: renderer.scene.ngeom]:
                    if geom.type in (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD):
                        geom.pos[:] = 1e6
                layers.append(_drawn(renderer.render(), colour, camera.distance))
            picture = np.prod(layers, axis=0)  # like three slides on one projector: dark where they agree
            file.mux(stream.encode(av.VideoFrame.from_ndarray((255 * picture).astype(np.uint8), format="rgb24")))
        file.mux(stream.encode())


def _drawn(depth: Array, colour: tuple[float, ...], distance: float) -> Array:
    """A tinted silhouette on white, with lines where the depth jumps."""
    depth = np.minimum(depth, 3 * distance)
    jumps = np.abs(np.diff(depth, axis=0, append=depth[-1:])) + np.abs(np.diff(depth, axis=1, append=depth[:, -1:]))
    ink = np.maximum(np.float32(0.3) * (depth < 3 * distance), jumps > 0.015 * distance)
    return np.asarray(1 - ink[..., None] * (1 - np.array(colour, np.float32)))


def _aimed(model: mujoco.MjModel, data: mujoco.MjData, poses: Array) -> mujoco.MjvCamera:
    """So that the whole recorded motion is in view."""
    moving, corners = np.flatnonzero(model.body_weldid[model.geom_bodyid]), []
    if not len(moving):
        raise SystemExit("the model has no geom that moves")
    for pose in poses:
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        corners += [data.geom_xpos[moving] + sign * model.geom_rbound[moving, None] for sign in (-1, 1)]
    low, high, camera = np.min(corners, axis=(0, 1)), np.max(corners, axis=(0, 1)), mujoco.MjvCamera()
    camera.lookat, camera.distance = (low + high) / 2, 0.9 * float(np.linalg.norm(high - low))
    camera.azimuth, camera.elevation = 120, -15
    model.stat.extent, model.vis.global_.fovy = camera.distance / 2, 45
    return camera


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
