"""`init` tries its guesses on the logs, and leaves the user's files alone."""

import numpy as np
import pytest

import rigs
from simtrue import InputError
from simtrue_flows.commands.init import init

LINK = '<body><joint name="{}" axis="0 1 0" range="-40 40"/><geom size="0.05" pos="0 0 -0.2" contype="0"/></body>'
SERVOS = "".join(f'<position name="{name}" joint="{name}" kp="20" kv="0.8"/>' for name in "ab")
MODEL = f"<mujoco><worldbody>{LINK.format('a')}{LINK.format('b')}</worldbody><actuator>{SERVOS}</actuator></mujoco>"


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / "project"
    (root / "logs").mkdir(parents=True)
    (root / "arm.xml").write_text(MODEL)
    record(root)
    monkeypatch.chdir(root)
    return root


def record(root, order=(0, 1), zero=0.0):
    commands = rigs.tones(channels=2, size=0.4)
    angles = rigs.simulate(MODEL, commands)["qpos"]
    columns = {f"action.{place}": commands[:, k] + zero for place, k in enumerate(order)}
    columns |= {f"{name}.position": angles[:, k] + zero for k, name in enumerate("ab")}
    rigs.table(columns).to_parquet(root / "logs/run.parquet")


@pytest.mark.parametrize(
    ("fault", "message"), [({"order": (1, 0)}, "swapped"), ({"zero": np.pi / 2}, "well past the model's stops")]
)
def test_a_guess_that_the_logs_contradict_is_refused(project, fault, message):
    record(project, **fault)
    with pytest.raises(InputError, match=f"contradict what was guessed.*{message}"):
        init(None, None)


def test_links_stay_links(project):
    (project / "logs/run.parquet").rename(project.parent / "run.parquet")
    texts = {"dvc.yaml": "stages:\n  mine: {cmd: echo}\n", ".gitignore": "mine\n"}
    for name, text in texts.items():
        (project.parent / name).write_text(text)
    links = {project / name: project.parent / name for name in texts}
    links[project / "logs/run.parquet"] = project.parent / "run.parquet"
    for link, target in links.items():
        link.symlink_to(target)
    init(None, None)
    assert all(link.is_symlink() for link in links)
    assert all((project / name).read_text().startswith(text) for name, text in texts.items())


def test_another_pointer_of_the_same_name_is_kept(project):
    pointer = "outs:\n- md5: d3b07384d113edec49eaa6238ad5ff00\n  hash: md5\n  path: other.bin\n"
    (project / "logs.dvc").write_text(pointer)
    with pytest.raises(InputError, match=r"logs\.dvc points to something other"):
        init(None, None)
    assert (project / "logs.dvc").read_text() == pointer
