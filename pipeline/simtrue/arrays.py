"""Names for the array types."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Values = Mapping[str, Array]
"""Parameter values by name, with one entry per simulation in each array."""
