"""The stage functions, and the files that each reads and writes. One table feeds all three ways to run."""

from simtrue.stages.run import fit_robot, run_stage, write_inputs
from simtrue.stages.table import STAGES, Stage

__all__ = ["STAGES", "Stage", "fit_robot", "run_stage", "write_inputs"]
