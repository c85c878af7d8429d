"""The manifest's entry for each parameter: its numbers, the reason for its range, and what to do with it."""

from __future__ import annotations

import numpy as np

from simtrue.identify.setup import Setup
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest.schema import Advice, Entry, Shares
from simtrue.model.catalogue.signal import MEASURED
from simtrue.model.parameters import Resolved
from simtrue.ranges.calibrate import Ranges
from simtrue.ranges.law import REACH

_SOURCES = ("estimation error", "variation between logs", "variation between units")


def entries(setup: Setup, uncertainty: Uncertainty, ranges: Ranges, accepted: bool) -> dict[str, Entry]:
    found = {name: _entry(setup, i, uncertainty, ranges) for i, name in enumerate(uncertainty.names)}
    found |= {name: entry for name, entry in _signal_quality(setup, ranges).items() if name not in found}
    if accepted:
        return found
    rejected = {"range": None, "shares": None, "recommendation": None, "reason": "No range: the fit was rejected."}
    return {name: entry.model_copy(update=rejected) for name, entry in found.items()}


def _entry(setup: Setup, i: int, uncertainty: Uncertainty, ranges: Ranges) -> Entry:
    space, name = setup.space, uncertainty.names[i]
    p, value, law = space.parameters[name], float(uncertainty.values[i]), ranges.distribution
    stated = space.parameters[space.ties[name][0]].entry if name in space.ties else p.entry
    measured = stated.measured is not None
    determined = bool(uncertainty.determined[i]) or measured
    low, high = p.bounds if stated.fitted and name not in space.ties else p.about.limits
    variances, shares = ranges.variances[:, i], None
    if stated.fitted and variances.any():
        estimation, logs, units, model = variances / variances.sum()
        shares = Shares(estimation=estimation, between_logs=logs, between_units=units, model_error=model)
    entry = Entry(
        unit=p.about.unit,
        source="estimated" if stated.fitted else "measured" if measured else "assumed",
        treatment="adapt"
        if p.entry.adapt or stated.adapt
        else "fixed"
        if stated.fixed is not None and not p.entry.span
        else "randomize",
        nominal=p.about.nominal,
        value=value,
        determined=determined,
        interval=(
            max(value - uncertainty.below[i], min(low, value)),
            min(value + uncertainty.above[i], max(high, value)),
        )
        if determined
        else None,
        range=(float(law.low[i]), float(law.high[i])),
        reason="",
        shares=shares,
        prior_narrowing=float(np.linalg.norm(uncertainty.estimation[i])) / p.entry.prior.sigma
        if p.entry.prior
        else None,
        per_log=uncertainty.per_log.get(name),
    )
    reason = " ".join(filter(None, [p.entry.reason, _reason(p, entry, bool(ranges.floored[i]))]))
    if p.entry.reason and entry.source == "assumed":
        reason = p.entry.reason
    return entry.model_copy(update={"reason": reason, "recommendation": _advice(entry, name in uncertainty.drifting)})


def _reason(p: Resolved, entry: Entry, floored: bool) -> str:
    if p.entry.tie:
        return f"Tied to {p.entry.tie.to}."
    if entry.source == "assumed":
        return {"fixed": "Fixed", "randomize": "Randomized", "adapt": "Left to adaptation"}[
            entry.treatment
        ] + " as the settings say."
    if entry.source == "measured":
        return f"{REACH:g} sigma to either side of the measurement."
    widened = " Widened to the range in the settings." if p.entry.span else ""
    if not entry.determined or entry.shares is None:
        basis = "its prior" if p.entry.prior else "its bounds" if p.stated_bounds else "a broad default prior"
        return (
            f"Undetermined: the range comes from {basis}, as far as the data allows, "
            f"and moves with its partners.{widened}"
        )
    sources = (*_SOURCES, "the least width that ranges.floor allows" if floored else "what the model lacks")
    parts = sorted(zip(entry.shares.model_dump().values(), sources, strict=True), reverse=True)
    return "From " + ", ".join(f"{source} ({share:.0%})" for share, source in parts if share >= 0.005) + f".{widened}"


def _advice(entry: Entry, drifts: bool) -> Advice:
    low, high = entry.range or (entry.value, entry.value)
    relative = (high - low) / 2 / max(abs(entry.value), abs(entry.nominal), 1e-300)
    if entry.treatment == "adapt":
        return Advice(action="adapt", reason="The settings say that it changes in use.")
    if entry.source != "estimated" or entry.shares is None:
        if high == low:
            return Advice(action="fix", reason="The settings give it one value.")
        return Advice(action="randomize", reason="The settings give its range.")
    if drifts:
        return Advice(action="adapt", reason="It changes while the robot runs.")
    if entry.per_log and relative > 0.5:
        return Advice(action="adapt", reason="It differs so much between logs that one policy for all would be timid.")
    if not entry.determined:
        return Advice(action="identify_better", reason="These logs do not determine it.")
    if entry.shares.estimation > 0.5 and relative > 0.1:
        return Advice(
            action="identify_better", reason="Most of its range is estimation error, which more data shrinks."
        )
    if relative <= 0.03:
        return Advice(action="fix", reason="It is known to within 3%, so randomizing it changes little.")
    return Advice(action="randomize", reason="More of the same data would not narrow its range much.")


def _signal_quality(setup: Setup, ranges: Ranges) -> dict[str, Entry]:
    """What a trainer needs to make its observations as imperfect as the robot's."""
    reasons = {
        "noise": "The standard deviation of the fit's residuals, without their smooth part.",
        "noise_time": "The correlation time of that noise; 0 is white.",
        "quantum": "The step between the logged values; 0 if there is none.",
        "jitter": "The standard deviation of the stamps.",
        "dropout": "The share of samples missing from the logs.",
    }
    found = {}
    for c, channel in enumerate(setup.aligned.channels):
        sampling = setup.aligned.sampling[channel]
        sizes = (ranges.noise[c], ranges.noise_time[c], sampling.quantum, sampling.jitter, sampling.dropout)
        for prop, size in zip(MEASURED, map(float, sizes), strict=True):
            name = f"signal.{channel}.{prop}"
            found[name] = Entry(
                unit=setup.catalogue.entries[name].about.unit, source="measured", treatment="fixed", nominal=0.0,
                value=size, determined=True, interval=None, range=(size, size), reason=reasons[prop],
            )  # fmt: skip
    return found
