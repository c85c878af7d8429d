"""Telling when a machine that rotors carry is in the air."""
