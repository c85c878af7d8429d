"""Simulated robots that walk, on a plant that differs from their model in ways that simtrue is not told."""
