"""The head's fit of each case gives the values that the released commit gave, and claims no more than it did.

Intervals also carry the simulator's own bias, so each holds the released one. Ranges allow for that and for unexplained
error, so each need only hold the released interval. Findings, and what the head adds to a manifest, are not compared.

Another CPU rounds differently, so a value is compared in units of its interval's width, or else its range's. The
tolerances rest on a second fit of every case with other kernels in BLAS, NumPy and libm, which these settings select
on x86-64:

    OPENBLAS_CORETYPE=Nehalem
    NPY_DISABLE_CPU_FEATURES="X86_V3 X86_V4 AVX512_ICL AVX512_SPR"
    GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2,-FMA,-AVX512F
"""

import pytest

import released
import released_cases
import simtrue

pytestmark = pytest.mark.slow

DETERMINED = 1e-3
"""Of a width. The other kernels moved these by up to 4e-7. The rest is room for a solver that stops a step sooner."""
UNDETERMINED = 3e-2
"""Of a width. Along a direction in which the cost is flat, rounding decides where the solver stops: up to 1.3e-3."""
RELATIVE = 1e-3
"""For what has no width, such as the held-out error. The other kernels moved these by up to 3e-5."""
IN_ONE_ROLLOUT = {
    "payload": {"joint.shoulder.damping": 0.2, "joint.shoulder.armature": 0.04, "body.forearm.mass": 0.62},
    "fleet": {"joint.hinge.damping": (0.15 + 0.17 + 0.2) / 3, "joint.hinge.armature": 0.03},
}
"""The true values of the cases that the head fits in one rollout per log, and so with another share of the noise."""
LABELS = ("unit", "source", "treatment", "determined")


def width(span):
    return span[1] - span[0] if span else 0.0


def assert_same_parameters(head, recorded):
    """But for those that describe a sensor's noise, which the released commit mixed with the model's error."""
    assert [name for name in head if name in recorded] == list(recorded)
    for name, entry in recorded.items():
        if name.endswith((".noise", ".noise_time")):
            continue
        own = head[name]
        assert [own.get(key) for key in LABELS] == [entry.get(key) for key in LABELS], name
        share = DETERMINED if entry.get("determined", True) else UNDETERMINED
        slack = share * width(entry["interval"] or entry.get("range")) or RELATIVE * abs(entry["value"]) + 1e-12
        assert own["value"] == pytest.approx(entry["value"], rel=0, abs=slack), name
        if entry.get("source") == "assumed":
            assert own["range"] == entry["range"], name
        for span in filter(None, (own["interval"], own.get("range"))) if entry["interval"] else ():
            assert span[0] - slack <= entry["interval"][0] and entry["interval"][1] <= span[1] + slack, name


def assert_within_intervals(head, recorded):
    assert [name for name in head if name in recorded] == list(recorded)
    for name, entry in recorded.items():
        assert [head[name].get(key) for key in LABELS] == [entry.get(key) for key in LABELS], name
        if entry["interval"]:
            assert entry["interval"][0] < head[name]["value"] < entry["interval"][1], name


def failed_checks(fit):
    return {check["name"] for check in fit["verdict"]["checks"] if not check["passed"]}


@pytest.mark.parametrize("case", IN_ONE_ROLLOUT)
def test_a_fit_in_one_rollout_stays_within_the_released_interval_and_holds_the_truth(case, tmp_path):
    recorded = released.read(f"{case}/results/manifest.json")
    head = simtrue.fit(tmp_path, released_cases.write_project(case, tmp_path))

    assert head.accepted and head["fleet"].keys() == recorded["fleet"].keys()
    assert head["distribution"]["uniform"] == recorded["distribution"]["uniform"]
    assert failed_checks(head) >= failed_checks(recorded)
    assert_within_intervals(head.parameters, recorded["parameters"])
    for unit, member in recorded["fleet"].items():
        assert_within_intervals(head["fleet"][unit]["parameters"], member["parameters"])
    for name, truth in IN_ONE_ROLLOUT[case].items():
        low, high = head.parameters[name]["interval"]
        assert low < truth < high, name


@pytest.mark.parametrize("case", [case for case in released_cases.CASES if case not in IN_ONE_ROLLOUT])
def test_a_fit_gives_the_released_result(case, tmp_path):
    recorded = released.read(f"{case}/results/manifest.json")
    head = simtrue.fit(tmp_path, released_cases.write_project(case, tmp_path))

    assert head.accepted == recorded["verdict"]["accepted"]
    assert failed_checks(head) >= failed_checks(recorded)
    assert_same_parameters(head.parameters, recorded["parameters"])
    assert head["evidence"]["nrmse"] == pytest.approx(recorded["evidence"]["nrmse"], rel=RELATIVE)

    assert head["distribution"]["uniform"] == recorded["distribution"]["uniform"]
