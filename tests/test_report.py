import rigs

HOSTILE = "</script><img src=x onerror=alert(1)><b>"


def test_the_report_draws_offline_and_keeps_names_as_text(tmp_path, page):
    escaped = HOSTILE.replace("<", "&lt;").replace(">", "&gt;")
    log = rigs.pendulum_log().rename(columns=lambda name: name.replace("hinge", HOSTILE)).drop(index=range(900, 1100))
    parameters = {"joint.*.armature": {}, "joint.*.damping": {}}
    rigs.fit(tmp_path, log, rigs.pendulum().replace('"hinge"', f'"{escaped}"'), parameters, metadata={HOSTILE: HOSTILE})
    page.goto((tmp_path / "results/rig/report.html").as_uri())
    page.select_option("#channel", index=1)
    for plot in ("parameters", "signals", "residuals", "horizon", "singular", "convergence"):
        assert page.locator(f"#{plot} .scatterlayer path").count() > 0, plot
    assert page.locator("#correlation image").count() == 1
    assert page.locator("h1").inner_text() == "rig: accepted"
    assert f"joint.{HOSTILE}.damping" in page.locator("#parameters").text_content()
    assert "cut at 1 gap" in page.locator("body").inner_text()
    assert (page.errors, page.outside, page.locator("img").count()) == ([], [], 0)


def test_a_rejected_report_says_so_first(tmp_path, page):
    rigs.fit(tmp_path, holdout=0)
    page.goto((tmp_path / "results/rig/report.html").as_uri())
    assert "Do not train on this model" in page.locator("#verdict").inner_text()
    assert "raise 'holdout'" in page.locator(".checks li").first.inner_text()
    assert page.errors == []
