"""A model as one MJCF text and its assets, free of the folders that it came from."""

from __future__ import annotations

import hashlib
import xml.etree.ElementTree as ET
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import mujoco

from simtrue import mujoco_warnings
from simtrue.errors import InputError
from simtrue.memory import releasing_memory
from simtrue.model import urdf
from simtrue.model.channels import SCALAR_JOINTS
from simtrue.model.hulls import simplify_meshes

MODEL_FILE = "model.xml"
SOURCE_FILE = "source.xml"


@dataclass(frozen=True)
class Bundle:
    origin: str
    """The file as `params.yaml` names it."""
    xml: str
    assets: dict[str, bytes]
    read_from: tuple[Path, ...] = ()
    """The files that it was made of."""
    repairs: tuple[str, ...] = ()
    """What had to be changed so that it loads."""

    def spec(self) -> mujoco.MjSpec:
        return _as_written(mujoco.MjSpec.from_string(self.xml, assets=dict(self.assets)))

    @cached_property
    @releasing_memory()
    def lean(self) -> Bundle:
        """Without what is only there to be seen, and with simple hulls for meshes, unless air or rays meet them."""
        spec = self.spec()
        if _needs_visual_geoms(spec):
            return self
        discarded = spec.discard_visual()
        if not simplify_meshes(spec, spec.compile()) and not discarded:
            return self
        spec.compile()
        xml = spec.to_xml()
        mentioned: set[str] = set()
        for element in ET.fromstring(xml).iter():
            mentioned.update(element.attrib.values())
        assets = {name: content for name, content in self.assets.items() if name in mentioned}
        return Bundle(self.origin, xml, assets)

    def files(self) -> dict[str, bytes]:
        return {MODEL_FILE: self.xml.encode(), **self.assets}

    def digest(self) -> str:
        """The SHA-256 of all its files' names and contents."""
        combined = hashlib.sha256()
        for name, content in sorted(self.files().items()):
            combined.update(name.encode() + hashlib.sha256(content).digest())
        return combined.hexdigest()


@releasing_memory()
@mujoco_warnings.silenced()
def load_bundle(root: Path, name: str, driven: Collection[str] = (), mended: bool = True) -> Bundle:
    """Read MJCF with its includes and assets, or a URDF.

    `driven` are the actuators that the settings speak of. A URDF gains motors, and with any of those so does an MJCF
    that has no actuator. Without `mended`, a URDF is read as it was for the results of format 1.
    """
    path = root / name
    if not path.is_file():
        raise InputError(
            f"The model {name} does not exist. Correct 'model' in params.yaml; it is relative to that file."
        )
    repairs = []
    try:
        if urdf.is_urdf(path):
            urdf.refuse_xacro(path, name)
            spec = _as_written(mujoco.MjSpec.from_string(path.read_text(encoding="utf-8-sig")))
            urdf.prepare(spec, path.parent)
            urdf.refuse_massless(spec, name)
            _add_motors(spec, driven if mended else [joint.name for joint in spec.joints])
            repairs = urdf.mend(spec) if mended else []
            dependencies = [path]
        else:
            spec = _as_written(mujoco.MjSpec.from_file(str(path)))
            dependencies = [Path(file) for file in mujoco.mju_getXMLDependencies(str(path))]
            if driven and not spec.actuators:
                _add_motors(spec, driven)
        spec.compile()
        bundle = _gather_assets(name, spec, path.parent, dependencies)
        del spec  # with its meshes
        bundle.spec().compile()
    except (ValueError, OSError, mujoco.FatalError) as error:
        cause = " ".join(str(error).replace(f"{root}/", "").split())
        raise InputError(f"MuJoCo cannot load {name}: {cause}. Correct the model, or add the file it lacks.") from None
    return replace(bundle, repairs=tuple(repairs))


def _add_motors(spec: mujoco.MjSpec, driven: Collection[str]) -> None:
    """One for each hinge and slide, named after it. A joint that mimics another gets none, unless it is `driven`."""
    mimics = {equality.name1 for equality in spec.equalities if equality.type == mujoco.mjtEq.mjEQ_JOINT}
    for joint in spec.joints:
        if joint.name and joint.type in SCALAR_JOINTS and (joint.name in driven or joint.name not in mimics):
            actuator = spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            actuator.set_to_motor()


def _as_written(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Make `to_xml` keep every digit and the user's notation."""
    spec.compiler.savecompiled = False
    spec.compiler.savecanonical = False
    return spec


def _needs_visual_geoms(spec: mujoco.MjSpec) -> bool:
    """Whether geoms that never collide may still act: on a range finder, in a fluid, or through a MuJoCo plug-in."""
    casts_rays = any(sensor.type == mujoco.mjtSensor.mjSENS_RANGEFINDER for sensor in spec.sensors)
    has_fluid = spec.option.density or spec.option.viscosity
    return bool(casts_rays or has_fluid or spec.plugins)


def _gather_assets(origin: str, spec: mujoco.MjSpec, folder: Path, dependencies: list[Path]) -> Bundle:
    """Move every asset to `assets/`, under a name of its own."""
    tree = ET.fromstring(spec.to_xml(), ET.XMLParser(target=ET.TreeBuilder(insert_comments=True)))
    new_names: dict[Path, str] = {}
    for element, attribute, directory in _file_references(spec, tree):
        path = _find_asset(Path(directory, element.attrib[attribute]), folder, dependencies)
        if path not in new_names:
            new_names[path] = _asset_name(path, taken=list(new_names.values()))
        element.set(attribute, new_names[path])
    for compiler in tree.findall("compiler"):
        for attribute in ("meshdir", "texturedir", "assetdir", "strippath"):
            compiler.attrib.pop(attribute, None)
    assets = {name: path.read_bytes() for path, name in new_names.items()}
    read_from = (*filter(Path.is_file, dependencies), *new_names)
    return Bundle(origin, ET.tostring(tree, encoding="unicode"), assets, read_from)


def _find_asset(reference: Path, folder: Path, dependencies: list[Path]) -> Path:
    """A reference is relative to the model's folder; or else to an included file's, and ends a dependency's path."""
    ending = tuple(part for part in reference.parts if part != "..")
    same_ending = [path for path in dependencies if path.parts[-len(ending) :] == ending]
    for candidate in (folder / reference, *same_ending):
        if candidate.is_file():
            return candidate.resolve()
    return (folder / reference).resolve()


def _asset_name(path: Path, taken: list[str]) -> str:
    """The file's own name, numbered if another asset has it. Case does not count, as on some file systems."""
    name = f"assets/{path.name}"
    if any(other.lower() == name.lower() for other in taken):
        return f"assets/{len(taken)}_{path.name}"
    return name


def _file_references(spec: mujoco.MjSpec, tree: ET.Element) -> Iterator[tuple[ET.Element, str, str]]:
    """Each element and attribute that names a file, with the directory that the compiler puts before that name."""
    assets_by_tag: dict[str, list[Any]] = {
        "mesh": spec.meshes,
        "hfield": spec.hfields,
        "skin": spec.skins,
        "texture": spec.textures,
    }
    for tag, assets in assets_by_tag.items():
        compilers = {asset.name: asset.compiler for asset in assets}  # an attached model has its own
        for element in tree.findall(f"./*/{tag}"):
            compiler = compilers.get(element.get("name"), spec.compiler)
            directory = compiler.texturedir if tag == "texture" else compiler.meshdir
            for attribute in element.attrib:
                if attribute.startswith("file"):
                    yield element, attribute, directory
