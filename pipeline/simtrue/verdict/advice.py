"""The words in a parameter's entry: the reason for its range, and what to do with it."""

from __future__ import annotations

from simtrue.manifest.schema import Advice, Entry, Shares
from simtrue.model.parameters import Resolved
from simtrue.posterior.linalg import TINY
from simtrue.ranges.reach import REACH

_LEAST_SHARE_SHOWN = 0.005
"""A smaller source would read as 0%."""
_TOO_WIDE_FOR_ONE_POLICY = 0.5
_WORTH_MORE_DATA = 0.1
_NOT_WORTH_RANDOMIZING = 0.03
"""These three are a range's half-width, as a share of the value. The last lies just above `ranges.floor`'s default."""

_ASSUMED = {
    "fixed": "Fixed as the settings say.",
    "randomize": "Randomized as the settings say.",
    "adapt": "Left to adaptation as the settings say.",
}


def reason(parameter: Resolved, entry: Entry, floored: bool, is_effective: bool) -> str:
    """The user's own reason comes first. For a value that they assumed, it is the whole reason."""
    stated = parameter.entry.reason
    if stated and entry.source == "assumed":
        return stated
    effective = "It may make up for what the model lacks, and its interval allows for that." * is_effective
    return " ".join(filter(None, [stated, _derived_reason(parameter, entry, floored), effective]))


def _derived_reason(parameter: Resolved, entry: Entry, floored: bool) -> str:
    if parameter.entry.tie:
        return f"Tied to {parameter.entry.tie.to}."
    if entry.source == "assumed":
        return _ASSUMED[entry.treatment]
    if entry.source == "measured":
        return f"{REACH:g} sigma to either side of the measurement."
    if entry.determined and entry.shares is not None:
        text = f"From {_sources(entry.shares, floored)}."
    else:
        text = (
            f"Undetermined: the range comes from {_fallback(parameter)}, as far as the data allows, "
            "and moves with its partners."
        )
    if parameter.entry.pooled and parameter.entry.prior:
        text += " Pooled with like joints."
    if parameter.entry.span:
        text += " Widened to the range in the settings."
    return text


def _fallback(parameter: Resolved) -> str:
    if parameter.entry.prior:
        return "like joints" if parameter.entry.pooled else "its prior"
    return "its bounds" if parameter.stated_bounds else "a broad default prior"


def _sources(shares: Shares, floored: bool) -> str:
    """The largest first."""
    sources = [
        (shares.estimation, "estimation error"),
        (shares.between_logs, "variation between logs"),
        (shares.between_units, "variation between units"),
        (shares.model_error, "the least width that ranges.floor allows" if floored else "what the model lacks"),
    ]
    sources.sort(reverse=True)
    return ", ".join(f"{source} ({share:.0%})" for share, source in sources if share >= _LEAST_SHARE_SHOWN)


def recommendation(entry: Entry, drifts: bool) -> Advice:
    """The first rule that applies."""
    low, high = entry.range or (entry.value, entry.value)
    relative_width = (high - low) / 2 / max(abs(entry.value), TINY)
    if entry.treatment == "adapt":
        return Advice(action="adapt", reason="The settings say that it changes in use.")
    if entry.source != "estimated" or entry.shares is None:
        if high == low:
            return Advice(action="fix", reason="The settings give it one value.")
        return Advice(action="randomize", reason="The settings give its range.")
    if drifts:
        return Advice(action="adapt", reason="It changes while the robot runs.")
    if entry.per_log and relative_width > _TOO_WIDE_FOR_ONE_POLICY:
        return Advice(action="adapt", reason="It differs so much between logs that one policy for all would be timid.")
    if not entry.determined:
        return Advice(action="identify_better", reason="These logs do not determine it.")
    mostly_estimation_error = entry.shares.estimation > 0.5
    if mostly_estimation_error and relative_width > _WORTH_MORE_DATA:
        return Advice(
            action="identify_better", reason="Most of its range is estimation error, which more data shrinks."
        )
    if relative_width <= _NOT_WORTH_RANDOMIZING:
        return Advice(
            action="fix",
            reason=f"It is known to within {_NOT_WORTH_RANDOMIZING:.0%}, so randomizing it changes little.",
        )
    return Advice(action="randomize", reason="More of the same data would not narrow its range much.")
