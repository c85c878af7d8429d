"""What an effect changes reaches MuJoCo, against a loop written by hand."""

from dataclasses import replace

import numpy as np

import rigs
from simtrue.model.rig import rigged
from simtrue.sim.effect_kinds import catalogue_of
from simtrue.sim.effects.base import Effect
from simtrue.sim.effects.chain import Link
from simtrue.sim.plant import build_plant
from simtrue.sim.simulator import Controls, Simulator
from simtrue.sim.wiring import wire

KP = 15.0
GEARED = rigs.pendulum(actuator='<motor name="drive" joint="hinge" gear="2"/>')


class GoalMeddler(Effect):
    order = 10

    def step(self, xp, p, state, signals, dt):
        return None, signals._replace(command=xp.clip(signals.command, -p["size"], p["size"]))


class Meddler(Effect):
    def step(self, xp, p, state, signals, dt):
        return None, signals._replace(
            torque=signals.torque - p["size"] * xp.sin(3 * signals.position),
            friction=signals.friction + p["size"] * xp.abs(signals.velocity),
        )


def test_an_effect_changes_the_target_of_a_pd_loop_the_torque_and_the_friction(tmp_path):
    job = rigs.job(tmp_path, rigs.pendulum_log(seconds=0.1), GEARED, rig={"pd": {"drive": {"kp": KP}}})
    spec, source = rigged(job.bundle, job.settings.rig)
    links = [Link(effect, {"size": ["size"]}, [True]) for effect in (GoalMeddler(), Meddler())]
    wiring = wire(catalogue_of(source), [], also=[0])._replace(links=links)
    plant = replace(build_plant(spec, catalogue_of(source), [], {}), effects=wiring)
    sizes = np.array([0.1, 0.3])
    targets = np.stack([rigs.tones(1)] * 2)

    controls = Controls(KP * targets, targets, np.full(targets.shape, KP))
    moved = Simulator(plant, {"size": sizes}, 2).advance(controls, ["qpos"])["qpos"]

    for k, size in enumerate(sizes):

        def by_hand(_, model, data, size=size):
            data.ctrl[:] = KP * (np.clip(data.ctrl, -size, size) - data.qpos) / 2
            data.qfrc_applied[:] = -size * np.sin(3 * data.qpos)
            model.dof_frictionloss[:] = size * np.abs(data.qvel)

        expected = rigs.simulate(GEARED, targets[k], each_step=by_hand)["qpos"]
        np.testing.assert_allclose(moved[k, :-1], expected[1:], atol=1e-9)
