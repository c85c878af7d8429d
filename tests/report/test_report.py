import base64
import ctypes.util
import io

import av
import numpy as np
import pytest

import rigs

HOSTILE = "</script><img src=x onerror=alert(1)><b>"


def test_the_report_draws_offline_and_keeps_names_as_text(tmp_path, page):
    escaped = HOSTILE.replace("<", "&lt;").replace(">", "&gt;")
    log = rigs.pendulum_log().rename(columns=lambda name: name.replace("hinge", HOSTILE)).drop(index=range(900, 1100))
    parameters = {"joint.*.armature": {}, "joint.*.damping": {}}
    rigs.fit(tmp_path, log, rigs.pendulum().replace('"hinge"', f'"{escaped}"'), parameters, metadata={HOSTILE: HOSTILE})
    page.goto((tmp_path / "results/rig/report.html").as_uri())
    page.locator("#channels tbody tr").last.click()
    for plot in ("signals", "residuals", "horizon", "by-speed", "singular", "convergence"):
        assert page.locator(f"#{plot} .scatterlayer path").count() > 0, plot
    assert page.locator("#correlation image").count() == 1
    assert page.locator("h1").inner_text() == "rig: accepted"
    assert f"joint.{HOSTILE}.damping" in page.locator("#parameters").text_content()
    assert "cut at 1 gap" in page.locator("body").inner_text()
    assert (page.errors, page.outside, page.locator("img").count()) == ([], [], 0)


def test_a_rejected_report_says_so_first(tmp_path, page):
    rigs.fit(tmp_path, holdout=0)
    page.goto((tmp_path / "results/rig/report.html").as_uri())
    banner = page.locator("#verdict").inner_text()
    assert "Do not train on this model" in banner and "raise 'holdout'" in banner
    assert page.locator("#next pre").all_inner_texts() == ["simtrue excite rig --seconds 60"]
    assert page.errors == []


def test_a_humanoids_87_parameters_stay_readable(tmp_path, page):
    names = [f"{side}_limb_segment_{k}_joint" for side in ("left", "right") for k in range(15)][:29]
    limb = '<body><joint name="{}" axis="0 1 0" damping="0.1" armature="0.05"/><inertial pos="0 0 -0.3" mass="1" diaginertia="0.01 0.01 0.01"/></body>'
    servos = "".join(f'<position name="{name}" joint="{name}" kp="20" kv="0.5"/>' for name in names)
    model = f'<mujoco><option timestep="0.004"/><worldbody>{"".join(map(limb.format, names))}</worldbody><actuator>{servos}</actuator></mujoco>'
    commands = rigs.tones(4, 29, 0.5, dt=0.004)
    qpos = rigs.noisy(rigs.simulate(model, commands)["qpos"], 2e-4)
    columns = {
        f"{kind}.{name}": x[:, k] for kind, x in (("ctrl", commands), ("qpos", qpos)) for k, name in enumerate(names)
    }
    parameters = {f"joint.*.{prop}": {} for prop in ("armature", "damping", "frictionloss")}
    rigs.fit(tmp_path, rigs.table(columns, 0.004), model, parameters)
    page.goto((tmp_path / "results/rig/report.html").as_uri())
    for labels in ("#parameters td:first-child", "#correlation .ytick text"):
        boxes = page.locator(labels).evaluate_all("all => all.map(e => e.getBoundingClientRect().toJSON())")
        tops = sorted(box["top"] for box in boxes)
        assert len(boxes) == 87 and min(box["left"] for box in boxes) >= 0
        assert min(np.diff(tops)) + 0.5 >= boxes[0]["height"] >= 9
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth") and page.errors == []


def with_video(folder):
    model = rigs.pendulum(inside='<geom type="capsule" size="0.03" fromto="0 0 0 0 0 -0.3"/>')
    return rigs.fit(folder, rigs.pendulum_log(seconds=4, size=2), model, report={"video": True})


def test_the_video_plays_and_shows_the_nominal_model_apart(tmp_path, page):
    if not (ctypes.util.find_library("OSMesa") or ctypes.util.find_library("EGL")):
        pytest.skip("neither OSMesa nor EGL is installed")
    with_video(tmp_path)
    page.goto((tmp_path / "results/rig/report.html").as_uri())
    page.wait_for_function("document.querySelector('video').duration > 1")
    webm = base64.b64decode(page.locator("video").get_attribute("src").partition(",")[2])
    frames = np.array([frame.to_ndarray(format="rgb24") for frame in av.open(io.BytesIO(webm)).decode()], int)
    orange = (frames[..., 0] - frames[..., 2] > 40).sum(axis=(1, 2))
    assert orange.max() > 500 + 3 * orange[0]  # they start together, and only the nominal strays
    assert (frames[..., 2] - frames[..., 0] > 90).sum() < orange.sum() / 3 and page.errors == []


def test_without_rendering_the_report_says_so_and_goes_on(tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    assert with_video(tmp_path).accepted
    assert "There is no video: rendering failed" in (tmp_path / "results/rig/report.html").read_text()
