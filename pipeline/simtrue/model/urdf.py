"""A URDF as MuJoCo should have it. The format lets linked shapes overlap, and checks no inertia."""

from __future__ import annotations

import re
from pathlib import Path

import mujoco
import numpy as np

from simtrue.errors import InputError, listed
from simtrue.model.exclusions import exclude_neighbours

_PACKAGE_DEPTH = 3
"""How many folders above a URDF's own are searched for its meshes. A ROS package keeps the two side by side."""
_UNREADABLE_MESHES = (".dae", ".glb", ".gltf")
_LEAST_MOMENT = 1e-14
"""In kg m². MuJoCo takes less for 0."""
_CLEAR_OF_ROUNDING = 1.001
_INERTIAL = (
    '<inertial><origin xyz="0 0 0.1"/><mass value="1"/>'
    '<inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>'
)
_MACRO = re.compile(rb"<xacro:(?!property\b|arg\b)[\w-]+")
"""MuJoCo skips such an element, with all that it stands for. An unused property or argument stands for nothing."""


def is_urdf(path: Path) -> bool:
    """By its root element, since both formats may end in .xml."""
    root = re.search(rb"<(robot|mujoco)[\s>]", _without_comments(path))
    return root is not None and root[1] == b"robot"


def refuse_xacro(path: Path, name: str) -> None:
    text = _without_comments(path)
    macro = _MACRO.search(text)
    if macro or (b"<xacro:" in text and b"${" in text):
        cause = f"{macro[0].decode()}>" if macro else "${…}"
        raise InputError(
            f"{name} is xacro that has not been expanded, so MuJoCo would miss what {cause} stands for. Run "
            f"`xacro {name} > robot.urdf`, from ROS or `pip install xacro`, and name that file as the model."
        )


def _without_comments(path: Path) -> bytes:
    return re.sub(rb"(?s)<!--.*?-->", b"", path.read_bytes())


def prepare(spec: mujoco.MjSpec, folder: Path) -> None:
    """Keep its fixed links, and find its meshes."""
    spec.compiler.fusestatic = False
    spec.discard_visual()
    spec.compiler.discardvisual = False
    spec.strippath = False
    for mesh in spec.meshes:
        mesh.file = str(_find_mesh(folder, spec.meshdir, mesh.file))


def mend(spec: mujoco.MjSpec) -> list[str]:
    """Make it load, and keep the base from touching the links on it. Says what a user should know of that."""
    repairs = []
    if links := [body.name for body in spec.bodies[1:] if body.geoms and not body.explicitinertial and _moves(body)]:
        repairs.append(f"{listed(links)}: with no <inertial>, MuJoCo gives such a link its shapes' weight in water.")
    if links := [body.name for body in spec.bodies[1:] if _made_physical(body)]:
        repairs.append(f"No body can have the inertia of {listed(links)}, so its least moments were raised.")
    unreadable = [mesh for mesh in spec.meshes if Path(mesh.file).suffix.lower() in _UNREADABLE_MESHES]
    names = {mesh.name for mesh in unreadable}
    if names:
        repairs.append(f"MuJoCo cannot read the meshes {listed(sorted(names))}, so those shapes touch nothing.")
    for element in (*(geom for geom in spec.geoms if geom.meshname in names), *unreadable):
        spec.delete(element)
    exclude_neighbours(spec, spec.compile(), fixed=0)
    return repairs


def refuse_massless(spec: mujoco.MjSpec, name: str) -> None:
    """A URDF for drawing or for kinematics has no masses, and no fit can start from nothing."""
    if spec.compiler.boundmass > 0:
        return
    if links := [body.name for body in spec.bodies[1:] if body.joints and not _weighs(body)]:
        raise InputError(
            f"{name} gives no mass to the moving links {listed(links)}. Add this to each <link>, with rough values "
            f"for its mass and its centre, which the fit then corrects: {_INERTIAL}"
        )


def _moves(body: mujoco.MjsBody) -> bool:
    return body.parent is not None and (bool(body.joints) or _moves(body.parent))


def _weighs(body: mujoco.MjsBody) -> bool:
    """With the links that are fixed to it."""
    has_mass = body.mass > 0 or (bool(body.geoms) and not body.explicitinertial)
    return has_mass or any(_weighs(child) for child in body.bodies if not child.joints)


def _made_physical(body: mujoco.MjsBody) -> bool:
    """Principal moments A ≤ B ≤ C need A > 0 and A + B ≥ C. Placeholders, and numbers cut short, break that."""
    if not np.isfinite(body.fullinertia).all() or not body.fullinertia.any():
        return False
    xx, yy, zz, xy, xz, yz = body.fullinertia
    moments, axes = np.linalg.eigh([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    if moments[0] > _LEAST_MOMENT and moments[0] + moments[1] >= moments[2]:
        return False
    moments = np.maximum(moments, 0) + 10 * _LEAST_MOMENT
    moments[:2] += max(_CLEAR_OF_ROUNDING * moments[2] - moments[0] - moments[1], 0) / 2
    body.fullinertia = (axes * moments @ axes.T)[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    return True


def _find_mesh(folder: Path, meshdir: str, file: str) -> Path:
    """Find a mesh with no ROS at hand: `package://name/rest` is some tail of that path, near the URDF."""
    parts = Path(re.sub(r"^\w+://", "", file)).parts
    places = [folder / meshdir, folder, folder / "meshes", *folder.parents[:_PACKAGE_DEPTH]]
    for skipped in range(len(parts)):
        for place in places:
            candidate = place.joinpath(*parts[skipped:])
            if candidate.is_file():
                return candidate
    return folder / file
