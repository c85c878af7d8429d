"""Prefect stores a deployment's entry point as a module path, and some hold `simtrue_flows.flow.pipeline`."""

from simtrue_flows.orchestration.flow import pipeline

__all__ = ["pipeline"]
