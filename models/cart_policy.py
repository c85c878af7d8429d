"""An example for `simtrue evaluate cart --policy models/cart_policy.py:act`. Arrays have a row per episode."""

from __future__ import annotations

from typing import Any

import numpy as np


def act(state: Any) -> np.ndarray:
    """Bring the cart to 0, from what the sensors read."""
    return -60 * state.qpos - 11 * state.qvel


def reward(state: Any, action: np.ndarray) -> np.ndarray:
    return -(state.qpos[:, 0] ** 2) - 1e-4 * action[:, 0] ** 2


def reset(state: Any, random: np.random.Generator) -> None:
    state.qpos[:, 0] = random.uniform(0.1, 0.3, len(state.qpos))


def failed(state: Any) -> np.ndarray:
    return np.abs(state.qpos[:, 0]) > 0.35


def settled(state: Any) -> np.ndarray:
    return np.abs(state.qpos[:, 0]) < 0.02
