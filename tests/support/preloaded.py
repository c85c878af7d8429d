"""Imported once by the fork server in `services.py`."""

import gc
import importlib
import os
from pathlib import Path

from simtrue_flows import environment

gc.disable()
environment.for_prefect(Path(os.environ["HOME"]))
for module in (
    "services",
    "rigs",
    "scipy.linalg",
    "scipy.optimize",
    "simtrue_flows.orchestration.flow",
    "simtrue_flows.tracking.publish",
    "simtrue_flows.cli",
    "s3fs",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
):
    importlib.import_module(module)
gc.freeze()
gc.enable()
