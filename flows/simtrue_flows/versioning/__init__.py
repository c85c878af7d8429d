"""DVC and git: which logs and results are current, and how they travel between clones."""
