"""The least-squares problem, by multiple shooting: windows, initial states, residuals, noise and normal equations."""
