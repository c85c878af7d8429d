"""Forecasts and bands on logged data, for the ranges, the verdict and the champion."""
