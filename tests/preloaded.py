"""Imported once by the fork server in `services.py`."""

import importlib
import os
from pathlib import Path

from simtrue_flows import environment

environment.for_prefect(Path(os.environ["HOME"]))
for module in (
    "services",
    "rigs",
    "scipy.linalg",
    "scipy.optimize",
    "simtrue_flows.flow",
    "simtrue_flows.publish",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
):
    importlib.import_module(module)
