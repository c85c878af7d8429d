"""Solvers. Each takes a `Problem` and a first `Trial`, and says why it stopped. To add one, list it here."""

from simtrue.identify.solvers import cma_es, least_squares
from simtrue.identify.solvers.solution import Effort, Solution, Solver, Stop

SOLVERS: dict[str, Solver] = {"least_squares": least_squares.solve, "cma": cma_es.solve}

__all__ = ["SOLVERS", "Effort", "Solution", "Stop"]
