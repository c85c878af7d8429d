"""One fit against earlier ones."""
