"""What runs the science: the command line, the Prefect flow, and the glue to DVC and MLflow."""

__all__: list[str] = []
