"""A URDF as MuJoCo should have it. The format has no actuators, and takes linked shapes to overlap."""

from __future__ import annotations

import re
from collections.abc import Container
from pathlib import Path

import mujoco

from simtrue.errors import InputError
from simtrue.model.channels import SCALAR_JOINTS
from simtrue.model.exclusions import exclude_neighbours

_PACKAGE_DEPTH = 3
"""How many folders above a URDF's own are searched for its meshes. A ROS package keeps the two side by side."""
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
    """Keep its fixed links, find its meshes, and give each joint a motor."""
    spec.compiler.fusestatic = False
    spec.discard_visual()
    spec.compiler.discardvisual = False
    spec.strippath = False
    for mesh in spec.meshes:
        mesh.file = str(_find_mesh(folder, spec.meshdir, mesh.file))
    for joint in spec.joints:
        if joint.type in SCALAR_JOINTS:
            actuator = spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            actuator.set_to_motor()


def mend(spec: mujoco.MjSpec, driven: Container[str]) -> None:
    """A `<mimic>` joint loses its motor, unless it is among the `driven`. The base never touches the links on it."""
    mimics = {equality.name1 for equality in spec.equalities if equality.type == mujoco.mjtEq.mjEQ_JOINT}
    for actuator in list(spec.actuators):
        if actuator.name in mimics and actuator.name not in driven:
            spec.delete(actuator)
    exclude_neighbours(spec, spec.compile(), fixed=0)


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
