"""The head's fit of each case gives the values, intervals and ranges that the released commit gave.

Findings, messages and whatever the head adds to a manifest are not compared.

Another CPU rounds differently, so the numbers are compared in units of their own uncertainty: a value and its interval
against the interval's width, and a range against the range's. The tolerances rest on a second fit of every case with
other kernels in BLAS, NumPy and libm, which these settings select on x86-64:

    OPENBLAS_CORETYPE=Nehalem
    NPY_DISABLE_CPU_FEATURES="X86_V3 X86_V4 AVX512_ICL AVX512_SPR"
    GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2,-FMA,-AVX512F
"""

import numpy as np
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
"""For what has no width, such as a sensor's noise or the held-out error. The other kernels moved these by up to 3e-5."""
LABELS = ("unit", "source", "treatment", "determined")


def width(span):
    return span[1] - span[0] if span else 0.0


def tolerance(entry):
    return DETERMINED if entry.get("determined", True) else UNDETERMINED


def expected(entry):
    """A released entry of `parameters`, with each number in its tolerance."""

    def near(numbers, span):
        if numbers is None:
            return None
        if width(span):
            return pytest.approx(numbers, rel=0, abs=tolerance(entry) * width(span))
        return pytest.approx(numbers, rel=RELATIVE, abs=1e-12)

    parts = {key: entry[key] for key in LABELS if key in entry}
    parts["value"] = near(entry["value"], entry["interval"] or entry.get("range"))
    return parts | {key: near(entry[key], entry[key]) for key in ("interval", "range") if key in entry}


def assert_same_parameters(head, recorded):
    assert [name for name in head if name in recorded] == list(recorded)
    for name, entry in recorded.items():
        parts = expected(entry)
        assert {key: head[name][key] for key in parts} == parts, name


def covariance(fit, scales):
    """F Fᵀ of the training distribution. F itself is not unique: the sign of each factor is arbitrary."""
    factors = [[factor.get(name, 0.0) for factor in fit["distribution"]["factors"]] for name in scales]
    scaled = np.array(factors) / np.array(list(scales.values()))[:, None]
    return scaled @ scaled.T


def failed_checks(fit):
    return {check["name"] for check in fit["verdict"]["checks"] if not check["passed"]}


@pytest.mark.parametrize("case", released_cases.CASES)
def test_a_fit_gives_the_released_result(case, tmp_path):
    recorded = released.read(f"{case}/results/manifest.json")
    head = simtrue.fit(tmp_path, released_cases.write_project(case, tmp_path))

    assert head.accepted == recorded["verdict"]["accepted"]
    assert failed_checks(head) >= failed_checks(recorded)
    assert_same_parameters(head.parameters, recorded["parameters"])
    assert head["evidence"]["nrmse"] == pytest.approx(recorded["evidence"]["nrmse"], rel=RELATIVE)
    for unit, member in recorded["fleet"].items():
        assert_same_parameters(head["fleet"][unit]["parameters"], member["parameters"])

    if head.accepted:
        varying = {name: entry for name, entry in recorded["parameters"].items() if width(entry["range"])}
        sigmas = {name: width(entry["range"]) / 5 for name, entry in varying.items()}  # a range spans about ±2.5 σ
        loosest = max(tolerance(entry) for entry in varying.values() if entry["source"] == "estimated")
        assert covariance(head, sigmas) == pytest.approx(covariance(recorded, sigmas), rel=loosest, abs=loosest)
        assert head["distribution"]["uniform"] == recorded["distribution"]["uniform"]
