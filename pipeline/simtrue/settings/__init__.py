"""`params.yaml` as validated, typed settings."""

from simtrue.settings.document import FILE
from simtrue.settings.project import Project, load_project
from simtrue.settings.schema import Parameter, Rig, RigChanges, Robot, Signal, Time, TotalMass

__all__ = ["FILE", "Parameter", "Project", "Rig", "RigChanges", "Robot", "Signal", "Time", "TotalMass", "load_project"]
