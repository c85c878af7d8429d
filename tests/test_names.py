import json
import pickle

import pytest

from simtrue.names import ParameterName


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("joint.knee.damping", ("joint", "knee", "damping")),
        ("signal.qvel.left/knee.1.lag", ("signal", "qvel.left/knee.1", "lag")),
        ("body.*.mass", ("body", "*", "mass")),
        ("custom.length", ("custom", "", "length")),
    ],
)
def test_a_name_has_its_parts_wherever_it_travels(text, parts):
    name = pickle.loads(pickle.dumps(ParameterName(text)))  # as to a Dask worker
    assert (name.kind, name.element, name.prop) == parts
    assert json.dumps({name: name}) == json.dumps({text: text})
    assert repr(name) == repr(text)


def test_a_sibling_keeps_an_element_with_dots():
    assert ParameterName("body.arm.1.ixx").sibling("mass") == "body.arm.1.mass"
