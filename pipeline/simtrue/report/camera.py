"""`python -m simtrue.report.camera FOLDER FPS` renders the folder's `poses.npy` of `model.mjb` to `video.webm`."""

from __future__ import annotations

import sys
from pathlib import Path

import av
import mujoco
import numpy as np

from simtrue.arrays import Array

WIDTH = 560
HEIGHT = 400
"""In pixels. The video lies inside the report, which must stay small."""
_ENCODING = {"crf": "12", "b": "900k", "deadline": "realtime"}
"""VP8 at a high quality under a cap on the bit rate, with its fastest encoder."""
_COLOURS = ((0.25, 0.27, 0.3), (0.95, 0.55, 0.05), (0.1, 0.42, 0.9))
"""Recorded, nominal and identified."""
_GROUND = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)
_OUT_OF_SIGHT = 1e6
"""Where the ground is moved to, m. Left in view, it would tint the whole picture."""
_BACKGROUND_DEPTH = 3
"""In camera distances. Whatever lies further is well behind the robot, and stays white."""
_OUTLINE_JUMP = 0.015
"""In camera distances. A larger change of depth between neighbouring pixels is an edge."""
_TINT = np.float32(0.3)
"""How strongly a silhouette is filled. It is pale, so that the outlines of the others show through."""
_DISTANCE = 0.9
"""Of the camera, in diagonals of the box around the motion. The box is generous, since it holds bounding spheres."""
_AZIMUTH = 120
_ELEVATION = -15
_FIELD_OF_VIEW = 45
"""In degrees: a view from a little above and along no axis, so that motion in any plane shows."""


def main(folder: Path, fps: int) -> None:
    model = mujoco.MjModel.from_binary_path(str(folder / "model.mjb"))
    poses = np.load(folder / "poses.npy")  # (recorded or nominal or identified, frame, qpos)
    data = mujoco.MjData(model)
    camera = _camera_for(model, data, poses[0])
    _set_up_view(model, camera)
    with mujoco.Renderer(model, HEIGHT, WIDTH) as renderer, av.open(str(folder / "video.webm"), "w") as file:
        stream = file.add_stream("libvpx", rate=fps, options=dict(_ENCODING))
        assert isinstance(stream, av.VideoStream)
        stream.width = WIDTH
        stream.height = HEIGHT
        stream.pix_fmt = "yuv420p"
        renderer.enable_depth_rendering()
        for frame_poses in np.swapaxes(poses, 0, 1):
            layers = []
            for pose, colour in zip(frame_poses, _COLOURS, strict=True):
                depth = _depth_image(renderer, data, camera, pose)
                layers.append(_silhouette(depth, colour, camera.distance))
            picture = np.prod(layers, axis=0)  # like three slides on one projector: dark where they agree
            frame = av.VideoFrame.from_ndarray((255 * picture).astype(np.uint8), format="rgb24")
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def _camera_for(model: mujoco.MjModel, data: mujoco.MjData, poses: Array) -> mujoco.MjvCamera:
    """A camera that has the whole of this motion in view."""
    low, high = _bounding_box(model, data, poses)
    camera = mujoco.MjvCamera()
    camera.lookat = (low + high) / 2
    camera.distance = _DISTANCE * float(np.linalg.norm(high - low))
    camera.azimuth = _AZIMUTH
    camera.elevation = _ELEVATION
    return camera


def _bounding_box(model: mujoco.MjModel, data: mujoco.MjData, poses: Array) -> tuple[Array, Array]:
    """The lowest and the highest corner of the box that holds every moving geom in every pose."""
    moving = np.flatnonzero(model.body_weldid[model.geom_bodyid])
    if not len(moving):
        raise SystemExit("the model has no geom that moves")
    radii = model.geom_rbound[moving, None]
    corners = []
    for pose in poses:
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        corners.append(data.geom_xpos[moving] - radii)
        corners.append(data.geom_xpos[moving] + radii)
    return np.min(corners, axis=(0, 1)), np.max(corners, axis=(0, 1))


def _set_up_view(model: mujoco.MjModel, camera: mujoco.MjvCamera) -> None:
    model.vis.global_.offwidth = WIDTH
    model.vis.global_.offheight = HEIGHT
    model.vis.global_.fovy = _FIELD_OF_VIEW
    model.vis.quality.offsamples = 0
    model.stat.extent = camera.distance / 2  # the clipping planes follow it


def _depth_image(renderer: mujoco.Renderer, data: mujoco.MjData, camera: mujoco.MjvCamera, pose: Array) -> Array:
    """(row, column), of the robot without the ground."""
    data.qpos = pose
    mujoco.mj_kinematics(renderer.model, data)
    mujoco.mj_comPos(renderer.model, data)
    renderer.update_scene(data, camera)
    for geom in renderer.scene.geoms[: renderer.scene.ngeom]:
        if geom.type in _GROUND:
            geom.pos[:] = _OUT_OF_SIGHT
    return renderer.render()


def _silhouette(depth: Array, colour: tuple[float, ...], camera_distance: float) -> Array:
    """(row, column, RGB): a tinted silhouette on white, with lines where the depth jumps."""
    background = _BACKGROUND_DEPTH * camera_distance
    depth = np.minimum(depth, background)
    vertical_jumps = np.abs(np.diff(depth, axis=0, append=depth[-1:]))
    horizontal_jumps = np.abs(np.diff(depth, axis=1, append=depth[:, -1:]))
    is_edge = vertical_jumps + horizontal_jumps > _OUTLINE_JUMP * camera_distance
    is_robot = depth < background
    ink = np.maximum(_TINT * is_robot, is_edge)
    return np.asarray(1 - ink[..., None] * (1 - np.array(colour, np.float32)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
