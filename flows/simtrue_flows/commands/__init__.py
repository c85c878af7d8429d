"""What each command does and prints. `cli.py` declares their options, and imports only the one that is called."""
