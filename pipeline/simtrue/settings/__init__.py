"""`params.yaml` as validated, typed settings."""

from simtrue.settings.document import FILE
from simtrue.settings.project import Project, load_project
from simtrue.settings.schema import Parameter, Rig, Robot, Signal, Time

__all__ = ["FILE", "Parameter", "Project", "Rig", "Robot", "Signal", "Time", "load_project"]
