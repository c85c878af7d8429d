"""Every setting of the released commit is still accepted, and has the default that it had."""

import json
from pathlib import Path

import pytest
import yaml

import released
import released_cases
import released_surface
import simtrue

SETTINGS = released.read("settings.json")
CHOICES = [(key, choice) for key, entry in SETTINGS.items() for choice in entry.get("choices", ())]


def every_setting():
    return yaml.safe_load(Path(__file__).with_name("every_setting.yaml").read_text())


def has(section, keys):
    if not keys:
        return True
    if not isinstance(section, dict):
        return False
    return any(has(child, keys[1:]) for key, child in section.items() if keys[0] in (key, "*"))


def put(section, dotted_key, value):
    *parents, last = dotted_key.split(".")
    for key in parents:
        section = section.setdefault(key, {})
    section[last] = value


def is_accepted(settings, folder):
    """`simtrue check` validates the settings before it opens a file, so valid ones get as far as the absent model."""
    (folder / "params.yaml").write_text(json.dumps({"robots": {"rig": settings}}))
    return settings["model"] in released_surface.invoke(folder, "check", status=2)


def test_every_released_setting_is_accepted(tmp_path):
    settings = every_setting()
    assert [key for key in SETTINGS if not has(settings, key.split("."))] == []
    assert is_accepted(settings, tmp_path)


@pytest.mark.parametrize(("key", "choice"), CHOICES)
def test_every_released_choice_is_accepted(key, choice, tmp_path):
    settings = every_setting()
    put(settings, key, choice)
    assert is_accepted(settings, tmp_path)


def test_a_setting_that_is_gone_would_be_noticed(tmp_path):
    settings = every_setting()
    put(settings, "identify.no_such_setting", 1)
    assert not is_accepted(settings, tmp_path)


@pytest.mark.slow
def test_spelling_out_the_released_defaults_changes_no_setting(tmp_path):
    """A manifest lists only the settings that differ from the defaults, so a default that moved would show there."""
    robot = released_cases.write_project("servo", tmp_path)
    project = json.loads((tmp_path / "params.yaml").read_text())
    for key, entry in SETTINGS.items():
        if "default" in entry and "*" not in key:
            put(project["robots"][robot], key, entry["default"])
    (tmp_path / "params.yaml").write_text(json.dumps(project))
    recorded = released.read("servo/results/manifest.json")
    assert simtrue.fit(tmp_path, robot)["provenance"]["settings"] == recorded["provenance"]["settings"]
