"""The type of a JSON object, and making results fit for JSON."""

import math
from collections.abc import Mapping
from typing import Any

JsonDict = dict[str, Any]


def finite_or_none(value: Any) -> Any:
    """Replace infinities and NaNs, which JSON lacks, by None. A perplexity can be infinite."""
    if isinstance(value, Mapping):
        return {key: finite_or_none(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(finite_or_none, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
