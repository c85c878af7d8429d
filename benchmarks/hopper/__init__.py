"""The transfer study: a simulated hopping leg, its task, and the fits between the two."""
