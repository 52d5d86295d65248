"""Calling a function that gives a number for each row of a batch, and naming a faulty row."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from traceback import extract_tb
from typing import Any

import numpy as np

from seqcore.base.errors import InputError
from seqcore.base.importing import call_user_code

BatchFunction = Callable[..., Any]  # It gets a list of texts for each column.
Columns = Sequence[Sequence[str]]

_FAILURES = Exception, SystemExit  # A user's function can fail in any way.


def _call(function: BatchFunction, columns: Columns, rows: range) -> Any:
    returned = function(*(list(each[rows.start : rows.stop]) for each in columns))
    # A generator does its work only when it is read, and that is the user's code too.
    return call_user_code(list, returned) if isinstance(returned, Iterator) else returned


def _error_on(function: BatchFunction, columns: Columns, rows: range) -> BaseException | None:
    try:
        _call(function, columns, rows)
    except _FAILURES as error:
        return error
    return None


def _failing_rows(
    function: BatchFunction, columns: Columns, error: BaseException
) -> tuple[range, BaseException]:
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


def _where_in_code(error: BaseException) -> str:
    """Name the line of the function itself, below the frames that only call it."""
    callers = __file__, call_user_code.__code__.co_filename
    frames = [each for each in extract_tb(error.__traceback__) if each.filename not in callers]
    if not frames:
        return ". It must take a list of texts for each column of the rows."
    return f" (at line {frames[0].lineno} of {Path(frames[0].filename).name})"


def _as_numbers(returned: Any) -> np.ndarray:
    """Take a list, an array or a tensor. None becomes NaN."""
    values = np.asarray(returned.tolist() if hasattr(returned, "tolist") else returned)
    if not values.ndim or values.dtype.kind in "US":  # NumPy would read "0.5" as a number.
        raise TypeError
    return values.astype(np.float64)


def numbers_for_rows(
    function: BatchFunction, columns: Columns, title: str, locate: Callable[[int], str]
) -> np.ndarray:
    """Return the function's finite number for each row. `locate` names a row in a message."""
    if not (count := len(columns[0])):
        return np.empty(0)
    fix = "It must return one finite number for each row."
    try:
        returned = _call(function, columns, range(count))
    except _FAILURES as error:
        rows, cause = _failing_rows(function, columns, error)
        scope = f" on the {len(rows):,} rows from here" if len(rows) > 1 else ""
        problem = f"{title} failed{scope}: {type(cause).__name__}: {cause}"
        raise InputError(f"{locate(rows.start)}: {problem}{_where_in_code(cause)}") from cause
    for_batch = f"for the {count:,} row(s) from here. {fix}"
    try:
        values = _as_numbers(returned)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{locate(0)}: {title} returned {returned!r:.60} {for_batch}") from error
    if values.shape != (count,):
        amount = " × ".join(f"{size:,}" for size in values.shape)
        raise InputError(f"{locate(0)}: {title} returned {amount} value(s) {for_batch}")
    if len(faulty := np.flatnonzero(~np.isfinite(values))):
        value = "NaN or None" if np.isnan(values[faulty[0]]) else "infinity"
        raise InputError(f"{locate(int(faulty[0]))}: {title} returned {value}. {fix}")
    return values
