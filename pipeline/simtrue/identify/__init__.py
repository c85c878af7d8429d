"""How the least-squares problem is solved: the start, the schedule of windows, the solvers and checkpoints."""
