"""Prefect and Dask: when the stages run, and where."""
