"""Reading `params.yaml`."""

import pytest

from simtrue import InputError
from simtrue.settings import load_project

CLEAN = """\
robots:
  rig:
    model: model.xml
    logs: logs
    parameters:
      joint.hinge.damping: {bounds: [0.000001, 5]}
"""


def load(folder, text):
    (folder / "params.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_project(folder).robot("rig")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.000001", "1e-6"),
        CLEAN.replace("{bounds: [0.000001, 5]}", "\n        bounds:\n        - 1.0E-06\n        - 5."),
        CLEAN + "    signals:\n    rig:\n",
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(tmp_path, text):
    assert load(tmp_path, text) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN + "    holdot: 0.2\n", ["line 7", "holdot", "'holdout'"]),
        (CLEAN.replace("bounds", "bonds"), ["line 6", "'bounds'"]),
        (CLEAN.replace("robots", "robot"), ["line 1", "'robots'"]),
        (CLEAN.replace("    logs", "\tlogs"), ["line 4", "tabs"]),
        (CLEAN + "    logs: other\n", ["line 7", "duplicate"]),
        (CLEAN + "      *.damping: {}\n", ["line 7", "quotes"]),
        (CLEAN.replace("    logs: logs\n", ""), ["logs", "required"]),
        (CLEAN.replace("0.000001, 5", "5, 1"), ["line 6", "low below high"]),
        (CLEAN.replace("0.000001", ".nan"), ["line 6", "finite"]),
        (CLEAN.replace("{bounds: [0.000001, 5]}", "0.3"), ["fixed"]),
        (CLEAN.replace("{bounds", "{fixed: 1, bounds"), ["'fixed'", "'bounds'"]),
        (CLEAN.replace("bounds: [0.000001, 5]", "measured: 1"), ["sigma"]),
        (CLEAN + "    holdout: 30\n", ["line 7", "share"]),
        (CLEAN + "    time: {unit: msec}\n", ["msec", "'ms'"]),
        (CLEAN + "    verdict: {accepted: true}\n", ["unknown key 'accepted'"]),
        ("", ["robots:"]),
    ],
)
def test_a_mistake_is_named_with_its_line_and_cure(tmp_path, text, words):
    with pytest.raises(InputError) as caught:
        load(tmp_path, text)
    assert all(word in str(caught.value) for word in ["params.yaml", *words]), caught.value


def test_aliases_that_multiply_are_refused(tmp_path):
    levels = ""
    for level in range(1, 12):
        nine_of_the_last = ", ".join([f"*a{level - 1}"] * 9)
        levels += f"      a{level}: &a{level} [{nine_of_the_last}]\n"
    with pytest.raises(InputError, match="expands"):
        load(tmp_path, CLEAN + "    metadata:\n      a0: &a0 [1]\n" + levels)
