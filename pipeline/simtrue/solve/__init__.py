"""How one experiment is fitted: the solvers, the starts, the schedule of windows, and checkpoints."""
