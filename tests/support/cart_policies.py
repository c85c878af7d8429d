"""A fitted cart, and linear networks to drive it."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

import rigs
from simtrue.job import load_job
from simtrue.settings import load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.deployed.task import load_deployed
from simtrue.trainers.evaluate.simulator import Simulator

CART = (rigs.ROOT / "models/cart.xml").read_text().replace('frictionloss="0.2"', "")
MASS = {"body.cart.mass": (1, 1, 2)}


def set_up(folder, ranges=MASS, model=CART, **settings):
    dynamics = Dynamics(rigs.results(folder, model, ranges))
    rigs.project(folder, rigs.pendulum_log(seconds=0.1), model, **settings)
    job = load_job(load_project(folder), "rig", with_logs=False)
    return job, dynamics, Simulator(job, dynamics.manifest, 50)


def linear(file, weights, batch=1, recurrent=False):
    """y = x W; or, recurrent, y = x W + the last y."""
    weights = np.array(weights, np.float32)
    inputs = {"obs": len(weights)} | ({"h_in": weights.shape[1]} if recurrent else {})
    nodes = [helper.make_node("MatMul", ["obs", "w"], ["xw"])]
    nodes.append(
        helper.make_node("Add", ["xw", "h_in"], ["y"]) if recurrent else helper.make_node("Identity", ["xw"], ["y"])
    )
    ends = [
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, [batch, k]) for n, k in own.items()]
        for own in (inputs, {"y": weights.shape[1]})
    ]
    graph = helper.make_graph(nodes, "policy", *ends, [numpy_helper.from_array(weights, "w")])
    save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), file)


def deployed(folder, simulator, weights, stated, **options):
    linear(folder / "policy.onnx", weights, **options)
    (folder / "policy.yaml").write_text(stated if isinstance(stated, str) else json.dumps(stated))
    return load_deployed(str(folder / "policy.onnx"), None, simulator.plant.source)
