"""The report of a two-joint arm whose second joint has a friction that the model lacks, as a reader uses it."""

import json
import math
import re
import shlex
import shutil
import subprocess
import sys
from datetime import date

import numpy as np
import pytest
from pytest import approx

import browser
import rigs
import simtrue
from released_surface import invoke
from simtrue.history.columns import Fit, columns
from simtrue.history.table import table_of
from simtrue.manifest import Manifest
from simtrue.report import summary
from simtrue_flows import terminal
from simtrue_flows.progress_bar import Estimate

pytestmark = pytest.mark.xdist_group("reading")
FRICTION, SLOPE, DAMPING = 0.3, 0.25, 0.2
LINK = '<body><joint name="{}" axis="0 1 0" damping="0.2" armature="0.05" frictionloss="0.3"/><inertial pos="0 0 -0.3" mass="1" diaginertia="0.01 0.01 0.01"/></body>'
MODEL = f"""<mujoco><option integrator="implicitfast"/><worldbody>{LINK.format("a")}{LINK.format("b")}</worldbody>
<actuator><position name="a" joint="a" kp="20"/><position name="b" joint="b" kp="20"/></actuator></mujoco>"""
PARAMETERS = {
    "joint.*.damping": {},
    "joint.*.frictionloss": {},
    "joint.*.armature": {"shared": True},
    "joint.a.springref": {},
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    def by_angle(_, model, data):
        model.dof_frictionloss[1] = max(FRICTION + SLOPE * data.qpos[1], 0)

    folder = tmp_path_factory.mktemp("reading")
    commands = rigs.tones(8, 2, 1.0)
    qpos = rigs.noisy(rigs.simulate(MODEL, commands, each_step=by_angle)["qpos"], 5e-5)
    log = {f"{kind}.{name}": x[:, k] for kind, x in (("ctrl", commands), ("qpos", qpos)) for k, name in enumerate("ab")}
    rigs.project(folder, rigs.table(log), MODEL, PARAMETERS)
    return folder, invoke(folder, "fit --details")


@pytest.fixture(scope="module")
def report(project):
    """One page for all, since loading it takes seconds."""
    with browser.opened() as page:
        page.goto((project[0] / "results/rig/report.html").as_uri())
        yield page
        assert page.errors == []


def test_the_first_screen_answers_the_four_questions_in_order(report):
    tops = [
        report.locator(f"#{name}").bounding_box()["y"]
        for name in ("answer", "first-warning", "error", "next", "made-from")
    ]
    assert tops == sorted(tops) and tops[-1] < 1000
    assert re.search(
        r"rad \(.*°\) before, [\d.]+ rad \(.*°\) after the fit; worst qpos.b, ", report.locator("#error").inner_text()
    )
    assert re.search(rf"Fitted on {date.today()}.* 1 log in logs \(run\)", report.locator("#made-from").inner_text())
    assert "✓" not in report.locator("#verdict").inner_text() and not report.locator(".pass").first.is_visible()


def test_the_next_step_can_be_pasted_and_cures_the_fault(project, report, tmp_path):
    settings, export, *_ = report.locator("#next pre").all_inner_texts()
    assert export == "simtrue export rig --for mjlab --to out"
    assert "`" not in report.locator("body").inner_text() + project[1]
    assert project[1].index(export) < project[1].index("95% interval")
    copy = shutil.copytree(project[0], tmp_path / "copy")
    subprocess.run([sys.executable, "-m", "simtrue_flows", *shlex.split(settings)[1:]], cwd=copy, check=True)
    assert simtrue.fit(copy, "rig").grade == "good"


def test_the_terminal_has_one_screen_unless_the_details_are_asked_for(project, capsys):
    manifest = simtrue.manifest.load(project[0] / "results/rig")
    terminal.summarize(manifest, details=False)
    short = capsys.readouterr().out
    assert sum(math.ceil(len(line) / 100) for line in short.splitlines()) <= 24 and "95% interval" not in short
    assert short.count("[warning]") == 1 and "worst qpos.b" in short and "simtrue set rig" in short
    assert "joint.*.armature (shared by 2) is that of a, b." in project[1]


def test_channels_open_on_the_worst_and_are_sorted_and_chosen_by_keyboard(report):
    names = report.locator("#channels tbody td:first-child")
    assert names.all_inner_texts() == ["qpos.b", "qpos.a"] and report.locator("#plotted").inner_text() == "qpos.b"
    report.get_by_role("button", name="channel").press("Enter")
    assert names.all_inner_texts() == ["qpos.a", "qpos.b"]
    report.get_by_role("button", name="qpos.a").press("Space")
    assert report.locator("#plotted").inner_text() == "qpos.a" and report.input_value("#joint") == "a"


def test_the_zoom_is_shared_and_kept(report):
    def shown():
        return report.evaluate("['signals', 'residuals'].map(id => byId(id).layout.xaxis.range)")

    whole, _ = shown()
    report.locator("#signals").scroll_into_view_if_needed()
    box = report.locator("#signals .nsewdrag").bounding_box()
    report.mouse.move(box["x"] + 200, box["y"] + 100)
    report.mouse.down()
    report.mouse.move(box["x"] + 500, box["y"] + 102, steps=4)
    report.mouse.up()
    report.wait_for_function("byId('residuals').layout.xaxis.range[0] > 0")
    zoomed = shown()
    assert zoomed[0] == zoomed[1] and np.ptp(zoomed[0]) < np.ptp(whole) / 2
    report.get_by_role("button", name="qpos.a").click()
    assert shown() == zoomed


def test_the_friction_plots_show_the_law_and_what_it_lacks(report):
    sound, sloped = (joint["panels"] for joint in report.evaluate("data.joints"))
    speed, torque = np.array(sound["speed"]["points"])
    fast = np.abs(speed) > 1
    scatter = torque[fast] - FRICTION * np.sign(speed[fast]) - DAMPING * speed[fast]
    assert abs(np.mean(scatter * np.sign(speed[fast]))) < 0.02 and scatter.std() < 0.1
    speed, law = np.array(sound["speed"]["law"])
    assert law == approx(FRICTION * np.sign(speed) + DAMPING * speed, abs=0.02)
    points = [np.array(panels["angle"]["points"]) for panels in (sound, sloped)]
    slopes = [np.polyfit(*own[:, FRICTION + SLOPE * own[0] > 0], 1)[0] for own in points]  # friction ends at 0
    assert slopes == approx([0, SLOPE], abs=0.04)


def test_a_shared_value_stands_once_and_an_undetermined_one_looks_so(project, report):
    table = report.locator("#parameters")
    assert table.locator("tr", has_text="armature").count() == project[1].count(".armature (shared by 2)  ") == 1
    row = table.locator("tr.undetermined")
    assert "springref" in row.inner_text() and row.locator(".value").inner_text().startswith("about ")
    assert not re.search(
        r"\de-\d|real samples", report.locator("body").inner_text().split("Provenance")[0] + project[1]
    )


def test_on_paper_no_plot_or_word_lies_over_another(report):
    assert browser.misprinted(report) == []


def test_the_advice_is_whole_in_a_wide_font(report):
    style = report.add_style_tag(content="body { font-family: 'DejaVu Sans', Verdana, monospace }")
    report.set_viewport_size({"width": 1024, "height": 1000})
    assert report.locator("#parameters").evaluate("table => table.offsetWidth <= table.parentNode.clientWidth")
    style.evaluate("style => style.remove()")
    report.set_viewport_size({"width": 1400, "height": 1000})


def test_it_fits_a_phone_prints_whole_and_has_a_dark_mode(report):
    def background():
        return report.evaluate(
            "[getComputedStyle(document.body).backgroundColor, byId('signals').layout.paper_bgcolor]"
        )

    light = background()
    report.emulate_media(color_scheme="dark")
    report.wait_for_function("byId('signals').layout.paper_bgcolor != '#ffffff'")
    assert background()[0] != light[0]
    report.emulate_media(media="print")
    report.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert background() == light and report.locator(".pass").first.is_visible()
    assert report.locator(".scroll").evaluate_all(
        "all => all.every(e => e.scrollHeight <= e.clientHeight + 1 && e.scrollWidth <= 700)"
    )
    report.emulate_media(media="screen")
    report.set_viewport_size({"width": 375, "height": 700})
    report.reload()
    assert report.evaluate("document.documentElement.scrollWidth <= innerWidth")
    report.locator("#signals").hover()
    assert not report.locator("#signals .modebar").is_visible() and report.locator("#signals .legend").is_visible()


def test_a_rejected_report_draws_no_band(tmp_path, report):
    page = report.context.browser.new_page()
    assert not rigs.fit(tmp_path, verdict={"max_nrmse": 1e-9, "max_error": {"*": 1e-9}}).accepted
    page.goto((tmp_path / "results/rig/report.html").as_uri())
    assert page.locator("#signals .scatterlayer .trace").count() == 3
    assert "90% band" not in page.locator("body").inner_text() and "limit is 0%" not in page.content()


def test_poor_coverage_does_not_read_as_support(project):
    document = json.loads((project[0] / "results/rig/manifest.json").read_text())
    document["evidence"]["bands"]["ranges"]["coverage"] = 0.54
    assert summary.coverage(Manifest(document)).startswith("The ranges fall short")


def test_fits_with_other_horizons_are_compared_at_one(tmp_path):
    fits = [Fit("", "", rigs.fit(tmp_path / str(k), verdict={"horizon": k})) for k in (0.2, 2)]
    nominal = [fit.manifest["evidence"]["nrmse_nominal"] for fit in fits]
    rows = {row.label: row.cells for row in table_of(columns(fits), []).heading}
    assert nominal[1] > 1.5 * nominal[0] and len(set(rows["the nominal model's"])) == 1
    assert "held-out error over 0.5 s" in rows


def test_the_progress_of_a_real_fit_only_grows_and_ends_near_its_end(tmp_path):
    estimate, shares = Estimate(), []

    def hear(message):
        estimate.hear(message)
        shares.append(estimate.share)

    with simtrue.progress.listen(hear):
        rigs.fit(tmp_path)
    assert shares == sorted(shares) and shares[0] < 0.1 and 0.7 < shares[-1] < 1
    assert estimate.time_left(2) == "" and estimate.time_left(60).endswith("s left")


def test_a_weak_fit_looks_weak_and_a_plot_of_a_sample_says_so(tmp_path, report):
    def ages(step, model, _data):
        model.dof_damping[0] = 0.17 if step < 21_000 else 0.5

    manifest = rigs.fit(tmp_path, rigs.pendulum_log(seconds=60, each_step=ages), verdict={"max_nrmse": 5})
    page = report.context.browser.new_page()
    page.goto((tmp_path / "results/rig/report.html").as_uri())
    assert manifest.accepted and "qpos.hinge (" in page.locator("#coverage.short").inner_text()
    assert page.locator("#channels tr", has_text="qpos.hinge").locator(".weak").count() == 2
    assert page.locator("#sampled").inner_text().startswith("The plots show a sample: one reading in 3.")


def test_the_banner_gives_the_plain_models_error_where_that_is_much_larger(project):
    document = json.loads((project[0] / "results/rig/manifest.json").read_text())
    document["evidence"] |= {"nrmse": 0.01, "nrmse_plain": 0.011}
    assert summary.plain_error(Manifest(document)) == ""
    document["evidence"]["nrmse_plain"] = 0.09
    assert summary.plain_error(Manifest(document)).endswith("its own error is 9%.")
