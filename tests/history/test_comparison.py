"""What `compare` claims of fits whose intervals are given, and which files it replaces."""

import pytest

import browser
import rigs
from released_surface import invoke
from simtrue import InputError
from simtrue.history import changes, comparison
from simtrue.history.columns import Fit, columns
from simtrue.history.table import table_of
from simtrue.manifest import Manifest

MASS = "body.arm.mass"


def fit(value, reach=0.1, accepted=True, name=MASS, robot="rig", **more):
    """With the interval value ± reach."""
    interval = [value - reach, value + reach] if reach else None
    entry = {"source": "estimated", "unit": "kg", "nominal": 1, "value": value, "interval": interval, **more}
    verdict = {"accepted": accepted, "grade": "good" if accepted else "rejected"}
    evidence = dict.fromkeys(["horizon", "nrmse", "nrmse_nominal", "nrmse_short", "nrmse_nominal_short", "feedback"])
    document = {"robot": robot, "verdict": verdict, "findings": [], "parameters": {name: entry}}
    return Manifest(document | {"evidence": evidence | {"bands": {}}, "fleet": {}, "provenance": {"models": {}}})


@pytest.mark.parametrize(
    ("fits", "claim", "detail"),
    [
        ([fit(1), fit(1.1)], "agree", ""),
        ([fit(1), fit(2)], "differ", "is 2 kg in b, against 1 kg in a."),
        ([fit(1, accepted=False), fit(2)], "differ", "against 1 kg in the rejected a."),
        ([fit(1), fit(1.15), fit(1.3)], "differ", "is 1.3 kg in c, against 1 kg in a."),
        ([fit(1), fit(5, None), fit(2)], "differ", "is 2 kg in c, against 1 kg in a."),
        ([fit(1, accepted=False), fit(1)], "could not be compared", "Rejected: a."),
        ([fit(1), fit(1, accepted=False)], "could not be compared", "Rejected: b."),
        ([fit(1, None, accepted=False), fit(2)], "could not be compared", "Rejected: a."),
        ([fit(1), fit(9, None)], "could not be compared", "no interval in b"),
        ([fit(1), fit(1), fit(1, name="other")], "could not be compared", "not fitted in c"),
        ([fit(1), fit(1), fit(9, None, accepted=False)], "agree", "among the accepted fits"),
    ],
)
def test_values_agree_only_where_accepted_fits_have_intervals_that_all_overlap(fits, claim, detail):
    table = table_of(columns([Fit(name, name, own) for name, own in zip("abc", fits, strict=False)]), [MASS])
    assert [own for own in ("agree", "differ", "could not be compared") if own in table.headline] == [claim]
    assert detail in " ".join([table.headline, *table.changes.values(), *table.caveats])


def test_values_are_held_against_each_other_only_within_a_design_and_an_added_one_is_named():
    def compared(*fits):
        return table_of(columns([Fit(name, name, own) for name, own in zip("ab", fits, strict=True)]), [MASS, "other"])

    cat, dog = fit(1, robot="cat"), fit(2, robot="dog")
    assert not compared(cat, dog).changes and "different models" in compared(cat, dog).headline
    cat["provenance"]["models"]["cat.xml"] = dog["provenance"]["models"]["dog.xml"] = "one digest"
    assert list(compared(cat, dog).changes) == [MASS]
    assert "Against a, b adds other." in compared(fit(1), fit(1, name="other")).caveats


def test_the_page_opens_on_the_grades_and_prints(tmp_path, page):
    fits = [Fit(f"run {k}", f"2026-01-0{k + 1}", rigs.fit(tmp_path, rigs.pendulum_log(seed=k))) for k in range(2)]
    shown = columns(fits)
    (tmp_path / "page.html").write_text(comparison.page(table_of(shown, comparison.names(shown, "*")), fits))
    page.goto((tmp_path / "page.html").as_uri())
    first = page.locator("table").first
    assert first.locator(".badge").count() == 2 and "90% band" in first.inner_text()
    assert first.bounding_box()["y"] < page.locator("#changes").bounding_box()["y"]
    assert browser.misprinted(page) == [] and page.errors == []


@pytest.mark.parametrize("trained", [fit(1, range=[1, 1]), fit(7, name="other", range=[6, 8])])
def test_a_value_that_was_trained_at_one_point_has_left_it_once_its_interval_has(trained):
    assert changes.outside(fit(1.05), trained) == []
    assert [change.message for change in changes.outside(fit(2), trained)] == [f"{MASS} is 2, and was held at 1."]


@pytest.mark.slow
def test_only_an_earlier_comparison_is_replaced(tmp_path):
    rigs.fit(tmp_path, rigs.pendulum_log(seconds=5))
    (tmp_path / "notes.html").write_text("<p>mine</p>")
    for name in ("notes.html", "results/rig/report.html"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=f"{name} exists"):
            invoke(tmp_path, f"compare --to {name}")
        assert (tmp_path / name).read_bytes() == before
    invoke(tmp_path, "compare")
    invoke(tmp_path, "compare --parameter *.damping")
    assert "hinge.armature" not in (tmp_path / "compare.html").read_text()
