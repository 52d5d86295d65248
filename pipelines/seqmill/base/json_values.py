"""Results as data that JSON can hold."""

import math
from collections.abc import Mapping
from typing import Any

JsonDict = dict[str, Any]


def finite_or_none(value: Any) -> Any:
    """JSON has no infinity, which is the perplexity of a model that rules a token out."""
    if isinstance(value, Mapping):
        return {key: finite_or_none(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(finite_or_none, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
