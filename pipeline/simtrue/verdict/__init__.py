"""Held-out evidence, diagnosis, and the checks that accept or reject a fit."""
