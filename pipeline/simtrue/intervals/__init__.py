"""How sure the estimate is, and what the data cannot tell."""
