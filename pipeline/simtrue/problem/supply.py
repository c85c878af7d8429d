"""The voltage to which a fit's thrusts refer. As a fixed parameter, it goes wherever the fitted values go."""

from __future__ import annotations

from simtrue.errors import InputError
from simtrue.model.catalogue import Catalogue
from simtrue.model.channels import BATTERY
from simtrue.model.parameters import Resolved
from simtrue.settings import Parameter

_REASON = f"The mean of {BATTERY} in the fit data. The strength is that at this voltage."


def with_nominal_voltages(parameters: dict[str, Resolved], catalogue: Catalogue) -> dict[str, Resolved]:
    """One beside each `supply_exponent`, unless it is stated."""
    voltage = catalogue.source.voltage
    added = {}
    for parameter in parameters.values():
        if not parameter.name.is_a("actuator", "supply_exponent"):
            continue
        name = parameter.name.sibling("nominal_voltage")
        if not voltage and (parameter.entry.fitted or name not in parameters):
            raise InputError(
                f"params.yaml, parameters, '{parameter.pattern}': the fit data has no {BATTERY}. "
                "Map the supply's voltage to it under signals, or remove the entry."
            )
        if name not in parameters:
            entry = Parameter(fixed=voltage, reason=_REASON)
            added[str(name)] = Resolved(name, name, entry, catalogue.entries[name].about)
    return parameters | added
