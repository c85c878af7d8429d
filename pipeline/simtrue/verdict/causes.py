"""The order of the findings: the likeliest cause first, since people follow the first line of advice.

A fault in the log, or a bound that binds, leaves an error that some new parameter will always reduce. Fitting that one
gives a fit that looks better and is as wrong. So no parameter is advised while either stands.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from simtrue.errors import listed
from simtrue.findings import CONTRADICTIONS, Finding
from simtrue.manifest.schema import Check


@dataclass(frozen=True)
class Causes:
    of_logs: Sequence[Finding]
    """Likely mistakes, and the warnings of the alignment."""
    of_bounds: Sequence[Finding]
    """Bounds of the user's that hold a value back."""

    @property
    def first(self) -> list[Finding]:
        """Those to be dealt with before any parameter is added."""
        warnings = [finding for finding in self.of_logs if finding.severity == "warning"]
        contradictions = [finding for finding in warnings if finding.code in CONTRADICTIONS]
        others = [finding for finding in warnings if finding.code not in CONTRADICTIONS]
        return [*contradictions, *self.of_bounds, *others]

    def check(self) -> Check:
        if contradictions := [finding for finding in self.of_logs if finding.code in CONTRADICTIONS]:
            codes = listed(list(dict.fromkeys(finding.code for finding in contradictions)))
            detail = f"The logs contradict the model ({codes}). {contradictions[0].message}"
            return Check(name="logs_match_model", passed=False, detail=detail)
        return Check(name="logs_match_model", passed=True, detail="No sign, unit, order or clock seems to be wrong.")


def in_order(findings: Sequence[Finding]) -> list[Finding]:
    """Each once, with the warnings before the notes, and otherwise as given."""
    return sorted(dict.fromkeys(findings), key=lambda finding: finding.severity != "warning")
