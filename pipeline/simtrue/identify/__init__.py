"""Windows, batched rollouts, residuals and solvers."""
