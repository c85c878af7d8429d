"""Logs of a robot on its feet: its motion on an even grid, which feet carry it, and the channels of its balance."""
