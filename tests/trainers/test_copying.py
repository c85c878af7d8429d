"""Source that is copied into an export shares one namespace with the export's template."""

import ast
import re

import pytest

import rigs
from simtrue.manifest.distribution import Distribution
from simtrue.model.catalogue import actuator_laws, body, contact, drives, joint
from simtrue.model.catalogue.writing import assignments
from simtrue.sim.effects import optional_effects
from simtrue.sim.effects.chain import Chain
from simtrue.sim.effects.delay import Delay
from simtrue.sim.effects.lag import Lag
from simtrue.sim.effects.pd_loop import PdLoop
from simtrue.trainers import Dynamics
from simtrue.trainers.export.copying import source_of
from simtrue.trainers.export.module import render
from toy_effect import Warming

TEMPLATES = rigs.ROOT / "pipeline/simtrue/trainers/export"


def defined(text):
    """The names at the top level of Python, or of a template of it."""
    return {"".join(groups) for groups in re.findall(r"^(?:def|class) (\w+)|^(\w+)(?:: .+)? = ", text, re.MULTILINE)}


def imported(text):
    statements = ast.parse("\n".join(re.findall(r"^(?:from \S+ )?import [\w., ]+", text, re.MULTILINE))).body
    return {alias.asname or alias.name for statement in statements for alias in statement.names}


def test_nothing_that_can_be_copied_has_the_name_of_something_in_a_template():
    writers = [
        function
        for module in (actuator_laws, body, contact, drives, joint)
        for name, function in vars(module).items()
        if name.lstrip("_").startswith("write_") and function.__module__ == module.__name__
    ]
    effects = [Chain, Delay, Lag, PdLoop, Warming, *map(type, optional_effects())]
    copied = source_of([Distribution, assignments, *writers, *effects])
    templates = "\n".join(file.read_text("utf-8") for file in TEMPLATES.glob("*.jinja"))
    assert {"Signals", "Tensor", "write_servo"} <= defined(copied) and {"sample", "MODEL"} <= defined(templates)
    assert not defined(copied) & (defined(templates) | imported(templates))
    assert not imported(copied) & defined(templates)


def sample():
    """Has the name of every export's sampler."""


def test_an_export_with_such_a_clash_is_refused(tmp_path):
    dynamics = Dynamics(rigs.results(tmp_path, rigs.pendulum(), {"joint.hinge.damping": (0.2, 0.1, 0.3)}))
    with pytest.raises(TypeError, match="both define sample"):
        render("standalone", dynamics, "", [], needs=[sample])
