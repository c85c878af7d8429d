"""A model as one MJCF text and its assets, free of the folders that it came from."""

from __future__ import annotations

import hashlib
import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import mujoco

from simtrue.errors import InputError

MODEL_FILE, SOURCE_FILE = "model.xml", "source.xml"


@dataclass(frozen=True)
class Bundle:
    origin: str
    """The file as `params.yaml` names it."""
    xml: str
    assets: dict[str, bytes]
    read_from: tuple[Path, ...] = ()
    """The files that it was made of."""

    def spec(self) -> mujoco.MjSpec:
        return _as_written(mujoco.MjSpec.from_string(self.xml, assets=dict(self.assets)))

    @cached_property
    def lean(self) -> Bundle:
        """Without the geoms, meshes and textures that are only there to be seen, unless air or rays meet them."""
        spec = self.spec()
        rays = any(sensor.type == mujoco.mjtSensor.mjSENS_RANGEFINDER for sensor in spec.sensors)
        if rays or spec.option.density or spec.option.viscosity or spec.plugins or not spec.discard_visual():
            return self
        spec.compile()
        xml = spec.to_xml()
        named = {value for element in ET.fromstring(xml).iter() for value in element.attrib.values()}
        return Bundle(self.origin, xml, {name: content for name, content in self.assets.items() if name in named})

    def files(self) -> dict[str, bytes]:
        return {MODEL_FILE: self.xml.encode(), **self.assets}

    def digest(self) -> str:
        whole = hashlib.sha256()
        for name, content in sorted(self.files().items()):
            whole.update(name.encode() + hashlib.sha256(content).digest())
        return whole.hexdigest()


def load_bundle(root: Path, name: str) -> Bundle:
    """Read MJCF with its includes and assets, or a URDF, which gains a motor per joint and keeps its fixed links."""
    path = root / name
    if not path.is_file():
        raise InputError(
            f"The model {name} does not exist. Correct 'model' in params.yaml; it is relative to that file."
        )
    mujoco.set_mju_user_warning(_ignore)
    try:
        is_urdf = re.search(rb"<(robot|mujoco)[\s>]", re.sub(rb"(?s)<!--.*?-->", b"", path.read_bytes()))
        if is_urdf and is_urdf[1] == b"robot":
            spec, known = _from_urdf(path), [path]
        else:
            spec = _as_written(mujoco.MjSpec.from_file(str(path)))
            known = [Path(file) for file in mujoco.mju_getXMLDependencies(str(path))]
        spec.compile()
        bundle = _gather(name, spec, path.parent, known)
        bundle.spec().compile()
    except (ValueError, OSError, mujoco.FatalError) as error:
        cause = " ".join(str(error).replace(f"{root}/", "").split())
        raise InputError(f"MuJoCo cannot load {name}: {cause}. Correct the model, or add the file it lacks.") from None
    return bundle


def _ignore(_warning: str) -> None:
    """Stands in for MuJoCo's handler, which prints and writes a log file whenever a trial candidate diverges."""


def _as_written(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Make `to_xml` keep every digit and the user's notation."""
    spec.compiler.savecompiled = spec.compiler.savecanonical = False
    return spec


def _from_urdf(path: Path) -> mujoco.MjSpec:
    spec = _as_written(mujoco.MjSpec.from_string(path.read_text(encoding="utf-8-sig")))
    spec.compiler.fusestatic = False
    spec.discard_visual()
    spec.compiler.discardvisual = spec.strippath = False
    for mesh in spec.meshes:
        mesh.file = str(_urdf_mesh(path.parent, spec.meshdir, mesh.file))
    for joint in spec.joints:
        if joint.type in (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE):
            spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_motor()
    return spec


def _urdf_mesh(folder: Path, meshdir: str, file: str) -> Path:
    """Find a mesh with no ROS at hand: `package://name/rest` is some tail of that path, near the URDF."""
    parts = Path(re.sub(r"^\w+://", "", file)).parts
    places = [folder / meshdir, folder, folder / "meshes", *folder.parents[:3]]
    tried = (place.joinpath(*parts[skip:]) for skip in range(len(parts)) for place in places)
    return next((path for path in tried if path.is_file()), folder / file)


def _gather(origin: str, spec: mujoco.MjSpec, folder: Path, known: list[Path]) -> Bundle:
    """Move every asset to `assets/`, under a name of its own."""
    tree = ET.fromstring(spec.to_xml(), ET.XMLParser(target=ET.TreeBuilder(insert_comments=True)))
    names: dict[Path, str] = {}
    for element, key, directory in _file_references(spec, tree):
        file = element.attrib[key]
        tail = Path(directory, file)
        ending = tuple(part for part in tail.parts if part != "..")
        tried = [folder / tail, *(path for path in known if path.parts[-len(ending) :] == ending)]
        source = next((path for path in tried if path.is_file()), tried[0]).resolve()
        if source not in names:
            taken = any(name.lower() == f"assets/{source.name}".lower() for name in names.values())
            names[source] = f"assets/{len(names)}_{source.name}" if taken else f"assets/{source.name}"
        element.set(key, names[source])
    for compiler in tree.findall("compiler"):
        for key in ("meshdir", "texturedir", "assetdir", "strippath"):
            compiler.attrib.pop(key, None)
    assets = {name: path.read_bytes() for path, name in names.items()}
    return Bundle(origin, ET.tostring(tree, encoding="unicode"), assets, (*filter(Path.is_file, known), *names))


def _file_references(spec: mujoco.MjSpec, tree: ET.Element) -> Iterator[tuple[ET.Element, str, str]]:
    owners: dict[str, list[Any]] = {
        "mesh": spec.meshes, "hfield": spec.hfields, "skin": spec.skins, "texture": spec.textures,
    }  # fmt: skip
    for tag, assets in owners.items():
        compilers = {asset.name: asset.compiler for asset in assets}
        for element in tree.findall(f"./*/{tag}"):
            compiler = compilers.get(element.get("name"), spec.compiler)
            for key in element.attrib:
                if key.startswith("file"):
                    yield element, key, compiler.texturedir if tag == "texture" else compiler.meshdir
