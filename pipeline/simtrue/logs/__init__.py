"""Reading logs and aligning them into segments."""
