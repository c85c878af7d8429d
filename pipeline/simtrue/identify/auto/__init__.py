"""Choosing what to fit, by cross-validation within the fit data. docs/auto.md has the method."""
