"""MLflow: the runs, their archived inputs, and the model registry."""
