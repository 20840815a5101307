"""Run `python -m benchmarks --help`."""

import sys
from pathlib import Path

# The benchmarks find ports and wait as the tests do, with tests/support.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
