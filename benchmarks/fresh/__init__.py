"""The simulated cases of benchmarks/fresh_cases.py, and the judge of their results."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
