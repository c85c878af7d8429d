"""What a trainer gets from a folder of results, as JSON. It uses only the public API, so any version can run it.

python tests/support/released_draws.py RESULTS EXPORT
"""

import json
import runpy
import sys
from pathlib import Path

import mujoco
import numpy as np

import simtrue
from simtrue.trainers import Dynamics

COUNT = 2
SEED = 7
REGIONS = ("training", "boundary", "outside", "held_out", "without_held_out")
FIELDS = (
    "actuator_biasprm",
    "actuator_ctrlrange",
    "actuator_delay",
    "actuator_dynprm",
    "actuator_dyntype",
    "actuator_forcerange",
    "actuator_gainprm",
    "body_ipos",
    "body_mass",
    "body_pos",
    "dof_armature",
    "dof_damping",
    "dof_frictionloss",
    "dof_invweight0",
    "geom_friction",
    "geom_priority",
    "geom_size",
    "geom_solref",
    "jnt_actfrcrange",
    "jnt_range",
    "jnt_stiffness",
    "key_qpos",
    "qpos0",
    "qpos_spring",
)
"""Where parameters go in an `MjModel`. `dof_invweight0` shows whether the derived constants were updated."""


def fields_of(model):
    """Inertias are given as tensors, since the order and the signs of principal axes are arbitrary."""
    fields = {name: np.array(getattr(model, name), float) for name in FIELDS}
    axes = np.empty((model.nbody, 9))
    for body in range(model.nbody):
        mujoco.mju_quat2Mat(axes[body], model.body_iquat[body])
    axes = axes.reshape(-1, 3, 3)
    fields["inertia_tensor"] = np.einsum("bij,bj,bkj->bik", axes, model.body_inertia, axes)
    return fields


def changes(model, results):
    """The entries in which a model differs from the user's own, as in {"body_ipos[3, 0]": 0.04}."""
    source = fields_of(mujoco.MjModel.from_xml_path(str(results / "model/source.xml")))
    changed = {}
    for name, values in fields_of(model).items():
        differs = ~np.isclose(values, source[name], rtol=1e-9, atol=1e-12)
        changed |= {f"{name}{index.tolist()}": values[tuple(index)] for index in np.argwhere(differs)}
    return changed


def first(samples):
    return {name: column[:1] for name, column in samples.items()}


def as_a_model_holds(results):
    """Keyword arguments. A model holds only the plain fit of a robot with effects; the first release had none."""
    document = json.loads((results / "manifest.json").read_bytes())
    return {"plain": True} if document.get("plain_distribution") else {}


def from_manifest(results):
    return simtrue.manifest.load(results).sample(COUNT, seed=SEED)


def from_plain_fit(results):
    return simtrue.manifest.load(results).plain.sample(COUNT, seed=SEED)


def from_regions(results):
    dynamics = Dynamics(results)
    drawn = {region: dynamics.sample(COUNT, SEED, region) for region in REGIONS}
    return {
        "varying": {region: {name: drawn[region][name] for name in dynamics.names} for region in REGIONS},
        "names": dynamics.names,
        "held_out": dynamics.held_out,
        "normalized": dynamics.normalize(drawn["training"]),
    }


def from_apply(results):
    """A draw from the boundary, set in the identified model and in the user's own."""
    dynamics = Dynamics(results, **as_a_model_holds(results))
    sample = first(dynamics.sample(COUNT, SEED, "boundary"))
    models = {
        "identified": dynamics.model(),
        "source": mujoco.MjModel.from_xml_path(str(results / "model/source.xml")),
    }
    applied = {}
    for label, model in models.items():
        left = dynamics.apply(model, sample)
        applied[label] = {"changes": changes(model, results), "left": sorted(left)}
    return applied


def from_export(results, export):
    """`export` is the folder that `simtrue export --for standalone` wrote. Its `model_values` is used as documented."""
    module = runpy.run_path(str(export / "randomization.py"))
    samples = module["sample"](COUNT, seed=SEED)
    for_the_model = module["sample"](COUNT, seed=SEED, **as_a_model_holds(results))
    model = mujoco.MjModel.from_xml_path(str(module["MODEL"]))
    for field, kind, element, index, values in module["model_values"](for_the_model):
        row = getattr(model, kind)(element).id
        if field.startswith("dof_"):
            row = model.jnt_dofadr[row]
        elif field.startswith("qpos"):
            row = model.jnt_qposadr[row]
        getattr(model, field)[(row + index[0], *index[1:])] = np.ravel(values)[0]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return {"sample": samples, "normalized": module["normalize"](samples), "changes": changes(model, results)}


def as_json(tree):
    return json.loads(json.dumps(tree, default=np.ndarray.tolist))


if __name__ == "__main__":
    results, export = map(Path, sys.argv[1:])
    draws = {
        "manifest": from_manifest(results),
        "regions": from_regions(results),
        "apply": from_apply(results),
        "export": from_export(results, export),
    }
    if as_a_model_holds(results):
        draws["plain"] = from_plain_fit(results)
    print(json.dumps(as_json(draws)))
