"""Results that are older than their project. Each test edits a copy of one fitted project as a user would."""

import json
import shutil

import pytest

import released
import released_cases
import rigs
from released_surface import invoke

EXPORT = "export rig --for standalone --to out"
EVALUATE = "evaluate rig --policy policy.py:act --episodes 20 --seconds 0.2"
STALE = "out of date"
MESH = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    (folder / "shell.obj").write_text(MESH)
    (folder / "parts.xml").write_text('<mujoco><asset><mesh name="shell" file="shell.obj"/></asset></mujoco>')
    shell = '<geom type="mesh" mesh="shell" contype="0" conaffinity="0"/>'
    model = rigs.pendulum(inside=shell, extra='<include file="parts.xml"/>')
    rigs.fit(folder, {name: rigs.pendulum_log(seconds=4, seed=seed) for seed, name in enumerate("ab")}, model)
    (folder / "policy.py").write_text(released_cases.POLICY)
    return folder


@pytest.fixture
def folder(fitted, tmp_path):
    return shutil.copytree(fitted, tmp_path / "a project")


def set_to(folder, **settings):
    document = json.loads((folder / "params.yaml").read_text())
    document["robots"]["rig"] |= settings
    (folder / "params.yaml").write_text(json.dumps(document))


def replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def results(folder):
    return {path: path.read_bytes() for path in (folder / "results").rglob("*") if path.is_file()}


EDITS = {
    "params.yaml changed in holdout": lambda f: set_to(f, holdout=0.4),
    "in verdict.max_nrmse": lambda f: set_to(f, verdict={"max_nrmse": 0.1}),
    "in parameters.body.arm.mass": lambda f: set_to(f, parameters=rigs.BASIC | {"body.arm.mass": {}}),
    "unknown key 'holdot'": lambda f: set_to(f, holdot=0.4),
    "names other logs, elsewhere": lambda f: set_to(f, logs="elsewhere"),
    "other.xml does not exist": lambda f: set_to(f, model="other.xml"),
    "the model model.xml changed": lambda f: replace(f / "model.xml", 'mass="1.0"', 'mass="1.000000001"'),
    "model.xml changed": lambda f: replace(f / "shell.obj", "v 0 0 1", "v 0 0 2"),
    "the model no longer loads": lambda f: replace(f / "model.xml", "</body>", ""),
    "the log a changed": lambda f: shutil.copy(f / "logs/b.parquet", f / "logs/a.parquet"),
    "the log c came in": lambda f: shutil.copy(f / "logs/b.parquet", f / "logs/c.parquet"),
    "the log b went missing": lambda f: (f / "logs/b.parquet").unlink(),
}


@pytest.mark.parametrize("words", EDITS)
def test_a_change_is_named_and_refused_until_stale_is_passed(folder, words):
    EDITS[words](folder)
    for line in (EXPORT, EVALUATE):
        refusal = invoke(folder, line, status=2)
        assert all(part in refusal for part in (words, "simtrue fit rig", "--stale")), refusal
    assert not (folder / "out").exists()
    assert words in invoke(folder, f"{EXPORT} --stale")
    assert (folder / "out/randomization.py").exists()


def test_what_cannot_change_a_fit_is_no_change(folder):
    (folder / "logs").rename(folder / "data")
    (folder / "model.xml").rename(folder / "arm.xml")
    replace(folder / "arm.xml", "<worldbody>", "<!-- a pendulum -->\n\n<worldbody>")
    (folder / "params.yaml").write_text("""# reordered
robots:
  other: {model: nowhere.xml}
  rig:
    parameters: {joint.hinge.damping: {reason: grease}, joint.hinge.armature: }
    holdout: 0.3
    logs: data
    model: arm.xml
    excite: {noize: 0.01}
    report: {video: true}
    metadata: {firmware: "2"}
""")
    output = invoke(folder, EXPORT)
    assert STALE not in output and "not compared" not in output


def test_logs_that_are_not_here_are_said_not_to_be_compared(folder):
    shutil.rmtree(folder / "logs")
    assert "not compared with the fit: the logs in logs" in invoke(folder, EXPORT)


def test_released_results_are_current_until_a_plug_in_changes(tmp_path):
    released.copy_results("plugins", tmp_path, released_cases.write_project("plugins", tmp_path))
    assert STALE not in invoke(tmp_path, EXPORT)
    with (tmp_path / "torque_off.py").open("a") as file:
        file.write("GAIN = 2\n")
    assert "the plug-in torque_off.py:servo changed" in invoke(tmp_path, EXPORT, status=2)


def test_a_damaged_manifest_stops_no_check(folder):
    replace(folder / "results/rig/manifest.json", '"provenance"', '"origin"')
    invoke(folder, "check")


@pytest.mark.slow
def test_a_stale_evaluation_runs_on_the_model_that_was_fitted(folder):
    def evaluation(line):
        invoke(folder, line)
        return json.loads((folder / "results/rig/evaluation.json").read_bytes())

    before = evaluation(EVALUATE)
    replace(folder / "model.xml", 'mass="1.0"', 'mass="3"')
    after = evaluation(f"{EVALUATE} --stale")
    assert (before["stale"], after["stale"]) == ([], ["the model model.xml changed"])
    assert after["scores"] == before["scores"]


def test_the_report_is_marked_while_it_is_out_of_date_and_the_results_stay_untouched(folder, page):
    def notice():
        page.goto((folder / "results/rig/report.html").as_uri())
        return page.locator("#stale").inner_text() if page.locator("#stale").is_visible() else None

    before = results(folder)
    assert notice() is None
    assert "2 logs in logs" in page.locator("#made-from").inner_text()
    (folder / "logs/<b>torn.parquet").write_text("torn")
    invoke(folder, "fit", status=2)
    assert "the log <b>torn came in" in notice()
    (folder / "logs/<b>torn.parquet").unlink()
    assert STALE not in invoke(folder, "check")
    assert notice() is None
    set_to(folder, holdout=0.4)
    assert STALE in invoke(folder, "check")
    assert "holdout" in notice()
    assert results(folder) == before

    script = folder / ".simtrue/stale/rig.js"
    about_the_old_fit = script.read_bytes()
    invoke(folder, "fit")
    assert notice() is None
    script.write_bytes(about_the_old_fit)  # as when the new results come by `dvc pull`
    assert notice() is None
    assert (page.errors, page.outside) == ([], [])


@pytest.mark.slow
def test_logs_that_are_not_pulled_are_compared_by_their_pointer(folder, command, tmp_path):
    command(folder, "simtrue init")
    command(folder, "dvc repro manifest@rig")
    shutil.copytree(folder / "logs", tmp_path / "kept")

    (folder / "logs/b.parquet").unlink()
    assert "the log b went missing" in invoke(folder, EXPORT, status=2)
    shutil.rmtree(folder / ".simtrue")  # as in a clone that never had it
    assert "not compared with the fit: the log b" in invoke(folder, EXPORT)
    shutil.rmtree(folder / "logs")
    assert "not compared" not in invoke(folder, EXPORT)

    shutil.copytree(tmp_path / "kept", folder / "logs")
    shutil.copy(folder / "logs/a.parquet", folder / "logs/c.parquet")
    command(folder, "dvc add logs")
    shutil.rmtree(folder / "logs")
    assert "logs.dvc points to changed" in invoke(folder, EXPORT, status=2)
