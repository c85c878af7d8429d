"""Position targets that an arm logs beside its torques, and whether they are the better input."""
