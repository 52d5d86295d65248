"""Prepares corpora of growing size on the three-node stack, and measures the cost of a pair."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "infra"))  # The stack is not an installed package.
