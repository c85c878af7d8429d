"""After the pipeline: drawing dynamics for training, exporting them to trainers, and testing a policy on them."""

from simtrue.trainers.dynamics import Dynamics

__all__ = ["Dynamics"]
