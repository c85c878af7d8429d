"""The CPU time that is spent stepping the physics, in MuJoCo or in the compiled program. It is exact on one thread."""

from __future__ import annotations

import time
from collections.abc import Callable

from mujoco.batch import Batch

from simtrue.sim.compiled.program import Program


def watch() -> list[float]:
    """Its one entry grows from now on."""
    inside = [0.0]

    def timed(method: Callable) -> Callable:
        def call(*arguments, **options):
            began = time.process_time()
            try:
                return method(*arguments, **options)
            finally:
                inside[0] += time.process_time() - began

        return call

    Batch.rollout, Batch.step, Program.run = map(timed, (Batch.rollout, Batch.step, Program.run))
    return inside
