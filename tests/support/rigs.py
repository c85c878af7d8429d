"""Simulated projects with known answers. The logs come from a plain `mj_step` loop, which is the oracle."""

import json
import runpy
from pathlib import Path

import mujoco
import numpy as np
import pandas as pd

import simtrue
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.settings import load_project

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parents[1]
MOTOR = '<motor name="drive" joint="hinge"/>'
SERVO = '<position name="drive" joint="hinge" kp="20" kv="0.5"/>'


def pendulum(armature=0.05, damping=0.1, friction=0.0, mass=1.0, actuator=MOTOR, joint="", inside="", extra=""):
    return f"""<mujoco>
  <option timestep="0.002" integrator="implicitfast"/>
  <worldbody><body name="arm">
    <joint name="hinge" axis="0 1 0" armature="{armature}" damping="{damping}" frictionloss="{friction}" {joint}/>
    <inertial pos="0 0 -0.3" mass="{mass}" diaginertia="{0.01 * mass} {0.01 * mass} {0.01 * mass}"/>{inside}
  </body></worldbody>
  <actuator>{actuator}</actuator>{extra}
</mujoco>"""


def tones(seconds=8.0, channels=1, size=1.0, seed=0, dt=0.002):
    random, time = np.random.default_rng(seed), np.arange(round(seconds / dt)) * dt
    hertz = np.array([0.4, 0.9, 1.7, 2.9, 4.3]) * random.uniform(0.85, 1.15, (channels, 5))
    return size / 2.5 * np.sin(2 * np.pi * (hertz * time[:, None, None] + random.random((channels, 5)))).sum(axis=2)


def simulate(model, commands, qpos=None, qvel=None, each_step=None):
    """Every array is at the start of its step."""
    model = mujoco.MjModel.from_xml_string(model) if isinstance(model, str) else model
    data, rows = mujoco.MjData(model), []
    data.qpos[:] = data.qpos if qpos is None else qpos
    data.qvel[:] = 0 if qvel is None else qvel
    for k, command in enumerate(commands):
        data.ctrl[:] = command
        if each_step:
            each_step(k, model, data)
        state = data.qpos.copy(), data.qvel.copy()
        mujoco.mj_step(model, data)
        rows.append((*state, data.sensordata.copy(), data.actuator_force.copy()))
    arrays = map(np.array, zip(*rows, strict=True))
    return dict(zip(("qpos", "qvel", "sensor", "force"), arrays, strict=True))


def noisy(values, sigma, seed=0):
    return values + np.random.default_rng(seed + 100).normal(0, sigma, np.shape(values))


def table(columns, dt=0.002):
    frame = pd.DataFrame(columns)
    return frame.assign(time=np.arange(len(frame)) * dt)


def pendulum_log(xml=None, seconds=8.0, size=1.0, seed=0, sent=None, **options):
    """`sent` turns the logged commands into those that reach the motor."""
    commands = tones(seconds, size=size, seed=seed)
    run = simulate(xml or pendulum(armature=0.03, damping=0.17), sent(commands) if sent else commands, **options)
    columns = {
        "qpos.hinge": noisy(run["qpos"][:, 0], 2e-4, seed),
        "qvel.hinge": noisy(run["qvel"][:, 0], 4e-3, seed + 1),
    }
    return table({"ctrl.drive": commands[:, 0], **columns})


BASIC = {"joint.hinge.armature": {}, "joint.hinge.damping": {}}


def project(folder, logs=None, model=None, parameters=None, **settings):
    """Write a project with the one robot `rig`. JSON is YAML."""
    logs = pendulum_log() if logs is None else logs
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    (folder / "model.xml").write_text(model or pendulum(), encoding="utf-8")
    for name, frame in (logs if isinstance(logs, dict) else {"run": logs}).items():
        (folder / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        frame.to_parquet(folder / "logs" / f"{name}.parquet")
    listed = {} if "auto" in settings and not parameters else {"parameters": parameters or BASIC}
    robot = {"model": "model.xml", "logs": "logs", **listed, **settings}
    (folder / "params.yaml").write_text(json.dumps({"robots": {"rig": robot}}, indent=1))
    return folder


def fit(folder, *arguments, **settings):
    return simtrue.fit(project(folder, *arguments, **settings), "rig")


def job(folder, *arguments, **settings):
    return load_job(load_project(project(folder, *arguments, **settings)), "rig")


def aligned(folder, *arguments, **settings):
    return align(job(folder, *arguments, **settings))


def value(manifest, name):
    return manifest.parameters[name]["value"]


def found(manifest, code):
    return [finding for finding in manifest.findings if finding["code"] == code]


def failed(manifest):
    return [check["name"] for check in manifest.verdict["checks"] if not check["passed"]]


def fleet(folder, dampings, seconds=5.0, seed=0, **settings):
    """A project with a unit for each true damping, by name."""
    logs = {
        f"{k}/run": pendulum_log(pendulum(0.03, damping), seconds, seed=seed + k)
        for k, damping in enumerate(dampings.values())
    }
    return project(folder, logs, fleet={unit: f"{k}/*" for k, unit in enumerate(dampings)}, **settings)


def published(folder, uri=None, experiment="simtrue"):
    """A client, and the runs that were not deleted, the newest first."""
    from mlflow import MlflowClient

    client = MlflowClient(uri or f"sqlite:///{folder}/.simtrue/mlflow.db")
    found = client.get_experiment_by_name(experiment)
    return client, client.search_runs([found.experiment_id]) if found else []


def results(folder, model, ranges, factors=(), rig=None, structure=None):
    """A project with results that are written by hand. Each range is (value, low, high).

    Parameters that no factor names are drawn evenly. Beside effects, the plain fit has the others' own ranges.
    """
    from simtrue.manifest import FORMAT, schema
    from simtrue.model.export import export
    from simtrue.model.rig import rigged
    from simtrue.model.structure import Structure
    from simtrue.sim.effect_kinds import all_kinds, catalogue_of, is_effect
    from simtrue.stages import provenance
    from simtrue.trainers.twin import twin_source

    own = job(folder, pendulum_log(seconds=0.1), model, rig=rig or {})
    values = {name: x for name, (x, _, _) in ranges.items()}
    structure = schema.Structure(**structure or {}).model_dump(mode="json")
    chosen = Structure.of({"structure": structure})
    saved = export(own.bundle, own.settings.rig, values, {}, all_kinds(), chosen).bundle
    correlated = {name for factor in factors for name in factor}
    entry = {"nominal": 0.0, "source": "assumed", "treatment": "randomize", "determined": False, "unit": ""}
    document = {
        "format": FORMAT,
        "robot": "rig",
        "verdict": {"accepted": True, "checks": []},
        "findings": [],
        "parameters": {name: entry | {"value": x, "range": span} for name, (x, *span) in ranges.items()},
        "distribution": {"factors": factors, "uniform": [{name: 1} for name in ranges if name not in correlated]},
        "structure": structure,
        "evidence": {"nrmse": None, "channels": {}, "missing": []},
        "fleet": {},
        "provenance": {"fingerprint": "f" * 64, **provenance.sources(own), "settings": provenance.settings_of(own)},
    }
    catalogue = catalogue_of(rigged(own.bundle, own.settings.rig)[1])
    plain = [name for name in ranges if not is_effect(catalogue, name)]
    if chosen.residuals or len(plain) < len(ranges):
        document["plain_distribution"] = {"factors": [], "uniform": [{name: 1} for name in plain], "log": []}
        document["evidence"] |= {"nrmse": 0.01, "nrmse_plain": 0.04}
        for name, each in document["parameters"].items():
            each |= {f"plain_{key}": each[key] if name in plain else None for key in ("value", "range")}

    (own.results / "model").mkdir(parents=True)
    (own.results / "manifest.json").write_text(json.dumps(document))
    files = {"model.xml": saved.xml, "source.xml": own.bundle.xml, "twin.py": twin_source(own, values, chosen)}
    for name, text in files.items():
        (own.results / "model" / name).write_text(text, encoding="utf-8")
    return own.results


def twin_of(results, values=None, **options):
    return runpy.run_path(str(results / "model/twin.py"))["Twin"](values, **options)


def played(twin, commands):
    """What the encoders read at the start of each step."""
    readings = []
    for command in commands:
        readings.append(twin.qpos)
        twin.step(command)
    return np.array(readings)
