"""Calling a function that gives a number for each row of a batch, and naming a faulty row."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from seqcore.base.errors import InputError

BatchFunction = Callable[..., Any]  # It gets a list of texts for each column.
Columns = Sequence[Sequence[str]]


def _error_on(function: BatchFunction, columns: Columns, rows: range) -> Exception | None:
    try:
        function(*(list(each[rows.start : rows.stop]) for each in columns))
    except Exception as error:  # A user's function can fail in any way.
        return error
    return None


def _failing_rows(
    function: BatchFunction, columns: Columns, error: Exception
) -> tuple[range, Exception]:
    """Halve the batch for as long as a half fails on its own."""
    rows = range(len(columns[0]))
    while len(rows) > 1:
        for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
            if own := _error_on(function, columns, half):
                rows, error = half, own
                break
        else:
            break
    return rows, error


def _as_numbers(returned: Any) -> np.ndarray:
    """Take a list, an array, a tensor or a generator. None becomes NaN."""
    values = np.asarray(returned.tolist() if hasattr(returned, "tolist") else list(returned))
    if values.dtype.kind in "US":  # NumPy would read "0.5" as a number.
        raise TypeError("text is not a number")
    return values.astype(np.float64)


def numbers_for_rows(
    function: BatchFunction, columns: Columns, title: str, locate: Callable[[int], str]
) -> np.ndarray:
    """Return the function's finite number for each row. `locate` names a row in a message."""
    if not (count := len(columns[0])):
        return np.empty(0)
    fix = "It must return one finite number for each row."
    try:
        returned = function(*map(list, columns))
    except Exception as error:
        rows, cause = _failing_rows(function, columns, error)
        scope = f" on the {len(rows):,} rows from here" if len(rows) > 1 else ""
        problem = f"{title} failed{scope}: {type(cause).__name__}: {cause}"
        raise InputError(
            f"{locate(rows.start)}: {problem}. It gets {len(columns)} list(s) of texts. {fix}"
        ) from cause
    for_batch = f"for the {count:,} row(s) from here. {fix}"
    try:
        values = _as_numbers(returned)
    except Exception as error:  # A generator runs only now.
        problem = f"{title} returned {returned!r:.60} ({error})"
        raise InputError(f"{locate(0)}: {problem} {for_batch}") from error
    if values.shape != (count,):
        amount = " × ".join(f"{size:,}" for size in values.shape) or "1"
        raise InputError(f"{locate(0)}: {title} returned {amount} value(s) {for_batch}")
    if len(faulty := np.flatnonzero(~np.isfinite(values))):
        value = "NaN" if np.isnan(values[faulty[0]]) else "infinity"
        raise InputError(f"{locate(int(faulty[0]))}: {title} returned {value}. {fix}")
    return values
