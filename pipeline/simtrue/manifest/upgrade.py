"""Manifests of earlier releases, in today's form. No other code allows for a key that a manifest lacks.

A key that is added to the schema needs a line here. It gets what the earlier release did, such as leaving friction
to creep, or else null: nothing is worked out anew. The tests compare the result with the schema.
"""

from __future__ import annotations

from typing import Any, Final

FORMAT: Final = 4
"""The format that is written, and the newest that is read."""

_Json = dict[str, Any]


def upgrade(document: _Json) -> None:
    """Add in place the keys that it lacks. All that it states stays, and so does its `format`."""
    structure = {"friction": "creeps", "residuals": {}, "encoder": {}, "contacts_off": [], "solver": "own"}
    _add(document, structure=structure, plain_distribution=None)
    for law in filter(None, [document["distribution"], document["plain_distribution"]]):
        _add(law, log=[], reciprocal=[])
    _add(document["verdict"], grade=_grade_of(document["verdict"]))
    for finding in document["findings"]:
        _add(finding, severity=None, paste="")
    for entry in document["parameters"].values():
        _add(entry, plain_value=None, plain_range=None)
    for unit in document["fleet"].values():
        _add(unit, grade=_grade_of(unit), horizon=None, nrmse_short=None)

    evidence = document["evidence"]
    _add(evidence, nrmse_short=None, nrmse_nominal_short=None, nrmse_plain=None)
    _add(evidence, residual=None, selection=None, disturbed=None, other_tests=[], gait=None, feedback=None)
    for channel in evidence["channels"].values():
        _add(channel, rms_plain=None)
    for suspect in evidence["missing"]:
        _add(suspect, together_with=[], encoder=None, values={}, signals={})


def _grade_of(verdict: _Json) -> str | None:
    """An accepted fit could be `good` or `caution`, so it gets no grade."""
    return None if verdict["accepted"] else "rejected"


def _add(part: _Json, **keys: Any) -> None:
    for key, value in keys.items():
        part.setdefault(key, value)
