"""What runs the science. Each part imports only from those above it:

    addresses, environment, outages,
    ports, progress_bar, terminal            what the others share
    versioning/                              DVC and git
    tracking/                                MLflow
    orchestration/                           Prefect and Dask
    commands/                                a file per command
    cli                                      the options of each command

The packages' `__init__.py` files import nothing, so a command loads only the libraries that it uses.
"""

__all__: list[str] = []
