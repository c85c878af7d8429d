"""The grade and the severities, wherever they are shown. The findings are given, so that no threshold decides."""

import json

import pytest

import released
import rigs
from released_surface import invoke
from simtrue import manifest
from simtrue.history.columns import Fit, columns
from simtrue.manifest.schema import Check, Document, Finding, Verdict
from simtrue.report.page import render
from simtrue.report.video import Video
from simtrue.stages.pieces import compute
from simtrue.stages.table import STAGES
from simtrue_flows import terminal

FINDINGS = [
    Finding(code="undetermined", severity="note", subjects=[], message="A note."),
    Finding(code="drift", severity="warning", subjects=[], message="The likeliest cause."),
    Finding(code="at_bound", severity="warning", subjects=[], message="Another cause."),
]


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    """The job, and each stage's value."""
    job = rigs.job(tmp_path_factory.mktemp("graded"), rigs.pendulum_log(seconds=5))
    values = []
    for stage in STAGES.values():
        values.append(compute(stage, job, values))
    return job, values


def graded(fit, grade):
    checks = [
        Check(name="converged", passed=grade != "rejected", detail="It stopped."),
        Check(name="nothing_missing", passed=True, detail="Not tested: it diverged."),
        Check(name="of_a_fleet", passed=True, detail="Passed by all 2 units. For b: Not tested: it diverged."),
    ]
    verdict = Verdict(accepted=grade != "rejected", grade=grade, checks=checks)
    document = Document.model_validate_json(fit[1][-1].files["manifest.json"])
    return document.model_copy(update={"verdict": verdict, "findings": FINDINGS[:1] if grade == "good" else FINDINGS})


def test_the_report_has_a_colour_for_each_grade_and_no_tick_for_what_was_not_tested(fit, tmp_path, page):
    _, (_, estimates, uncertainties, *_) = fit
    colours = set()
    for grade in ("good", "rejected", "caution"):
        html = render(graded(fit, grade), *estimates.values(), *uncertainties.values(), [], Video())
        (tmp_path / "report.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "report.html").as_uri())
        banner = page.locator("#verdict")
        assert page.locator("#grade").text_content() == grade
        assert ("The likeliest cause." in banner.inner_text()) == (grade != "good")
        assert "Another cause." not in banner.inner_text()
        colours.add(banner.evaluate("e => getComputedStyle(e).backgroundColor"))
    assert len(colours) == 3
    marks = page.locator(".checks li").evaluate_all("all => all.map(e => getComputedStyle(e, '::before').content)")
    assert ["✓" in mark for mark in marks] == [False, False, True]
    assert page.locator(".finding .badge").all_text_contents() == ["warning", "warning", "note"]


def test_the_terminal_says_the_grade_and_puts_warnings_first(fit, capsys):
    assert terminal.summarize(manifest.Manifest(graded(fit, "caution").model_dump()), details=True) == 0
    output = capsys.readouterr().out
    places = [output.index(words) for words in ("CAUTION", "[warning] drift", "[warning] at_bound", "[note]")]
    assert places == sorted(places)


def test_an_export_prints_the_warnings_of_a_fit_graded_caution(fit):
    job, values = fit
    values[-1].write(job.results)
    assert json.loads((job.results / "metrics.json").read_bytes())["warnings"] == 0
    assert "CAUTION" not in invoke(job.root, "export rig --for standalone --to out")
    (job.results / "manifest.json").write_text(graded(fit, "caution").model_dump_json())
    output = invoke(job.root, "export rig --for standalone --to out")
    assert "CAUTION" in output and "Another cause." in output and "A note." not in output


@pytest.mark.parametrize(("case", "grade"), [("fleet", None), ("rejected", "rejected")])
def test_a_manifest_from_before_the_grades_is_given_none_that_it_does_not_state(case, grade):
    old = manifest.load(released.RECORDED / case / "results")
    assert (old.grade, old.warnings) == (grade, [])
    assert {column.grade for column in columns([Fit("old", "2026", old)])} == {grade}
