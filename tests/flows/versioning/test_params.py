"""What `check` accepts in params.yaml, DVC reads too."""

import pytest
from dvc.repo import Repo

import rigs
from released_surface import invoke
from simtrue.settings import load_project

SETTINGS = """robots:  # é
  0042:
    model: model.xml
    logs: logs
    parameters: {joint.hinge.damping: {}}
    metadata: {firmware: 1.10, serial: 0042, mass: 1.5, count: 3, days: [2026-10-01, &day 2026-10-02], 7: x}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_dates_and_names_like_numbers_stay_as_they_were_written(tmp_path, encoding):
    rigs.project(tmp_path, rigs.pendulum_log(seconds=1))
    (tmp_path / "params.yaml").write_text(SETTINGS, encoding)
    before = load_project(tmp_path).robot("0042")
    labels = {"firmware": "1.10", "serial": "0042", "days": ["2026-10-01", "2026-10-02"], "7": "x"}
    assert before.metadata == labels | {"mass": 1.5, "count": 3}
    assert "now has quotes around 0042, 2026-10-01" in invoke(tmp_path, "init")
    assert load_project(tmp_path).robot("0042") == before and "# é" in (tmp_path / "params.yaml").read_text("utf-8")
    with Repo(str(tmp_path)) as repo:
        assert "align@0042" in [stage.name for stage in repo.index.stages if hasattr(stage, "name")]


@pytest.mark.parametrize("folder", ["20260105", "1.10", "007"])
def test_logs_whose_names_look_like_numbers(tmp_path, folder):
    rigs.project(tmp_path, rigs.pendulum_log(seconds=1))
    (tmp_path / "logs").rename(tmp_path / folder)
    robot = f"{{model: model.xml, logs: {folder}, auto: true, holdout: [003, 4]}}"
    (tmp_path / "params.yaml").write_text(f"robots:\n  null: {robot}\n")
    assert load_project(tmp_path).robot("null").holdout == ("003", "4")
    invoke(tmp_path, "init")
    with Repo(str(tmp_path)) as repo:
        [inputs] = (stage for stage in repo.index.stages if stage.addressing.endswith("inputs@null"))
    assert [dependency.def_path for dependency in inputs.deps] == [folder]
