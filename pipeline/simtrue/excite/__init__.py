"""Before the pipeline: commands to play on the robot, checked on the model, and a recorder that plays them."""

from simtrue.excite.recorder import record

__all__ = ["record"]
