"""What a real drive does between a command and its joint, one file per effect. `base.py` has the interface.

An effect with `parameters` of its own is found by being in this folder. It can then be fitted, exported and evaluated.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil

from simtrue.sim.effects.base import Effect


@functools.cache
def optional_effects() -> tuple[Effect, ...]:
    """The effects that are off until one of their parameters is listed, in the order in which they act."""
    effects = []
    for file in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{file.name}")
        for value in vars(module).values():
            is_defined_here = isinstance(value, type) and value.__module__ == module.__name__
            if is_defined_here and issubclass(value, Effect) and value.parameters:
                effects.append(value())
    return tuple(sorted(effects, key=lambda effect: (effect.order, type(effect).__name__)))
