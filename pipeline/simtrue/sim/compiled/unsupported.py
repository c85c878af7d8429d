"""How the compiled back end says that it cannot run something."""


class Unsupported(Exception):
    """MuJoCo then runs it. The message is the reason, as a clause for the results."""
