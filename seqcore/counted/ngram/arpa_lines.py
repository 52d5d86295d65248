"""Spells the lines of an ARPA file, in C++ or else with Arrow."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.native_library import call
from seqcore.counted.ngram import search
from seqcore.text.columns import text_array
from seqcore.text.native import buffers_of

_LOG_OF_ZERO = -99  # The convention of ARPA files.
_DECIMALS = 7  # As exact as the float32 that KenLM reads. The C++ has this number too.
_SPARE = 16  # The C++ copies this many bytes at a time, also at the end of a buffer.
_MAX_NUMBER_BYTES = len(f"\t{_LOG_OF_ZERO}.") + _DECIMALS


def _logarithms(values: Sequence[np.ndarray]) -> np.ndarray:
    """Return base-10 logarithms as whole multiples of the last decimal place."""
    logs = np.stack(values, dtype=np.float64)
    with np.errstate(divide="ignore"):
        np.log(logs, out=logs)  # It has SIMD code on more processors than `log10`.
    logs *= 10**_DECIMALS / np.log(10)
    limit = -_LOG_OF_ZERO * 10**_DECIMALS
    return np.rint(logs.clip(-limit, limit, out=logs), out=logs).astype(np.int32)


def _joined(columns: Sequence[pa.Array], separator: str) -> pa.Array:
    return pc.binary_join_element_wise(*columns, pa.scalar(separator, pa.large_string()))


def _spelled(units: np.ndarray) -> pa.Array:
    digits = pc.utf8_lpad(pa.array(np.abs(units)).cast(pa.large_string()), _DECIMALS + 1, "0")
    sign = text_array(["", "-"]).take((units < 0).view(np.int8))
    return _joined([sign, pc.utf8_replace_slice(digits, -_DECIMALS, -_DECIMALS, ".")], "")


class LineWriter:
    def __init__(self, spellings: pa.Array) -> None:
        self._spellings, (text, self._offsets) = spellings, buffers_of(spellings)
        self._text, self._lengths = np.pad(text, (0, _SPARE)), np.diff(self._offsets)
        self._longest = int(self._lengths.max())

    def lines(self, ids: Sequence[np.ndarray], numbers: Sequence[np.ndarray]) -> np.ndarray:
        """Return the bytes. `numbers` are the probabilities and, if there are any, the backoffs."""
        logs, tokens = _logarithms(numbers), np.stack(ids, dtype=np.int32)
        if (kernels := search.library()) is None:
            probabilities, *backoffs = map(_spelled, logs)
            words = _joined(list(map(self._spellings.take, tokens)), " ")
            lines = _joined([probabilities, words, *backoffs], "\t")
            return buffers_of(pc.binary_replace_slice(lines, 2**62, 2**62, "\n"))[0]
        if tokens.size and not 0 <= tokens.min() <= tokens.max() < len(self._lengths):
            raise IndexError("an n-gram has a token that the vocabulary lacks")
        # Adding up the words' lengths takes long, so it is done only if some word is very long.
        is_short = self._longest <= 4 * _SPARE
        word_bytes = tokens.size * self._longest if is_short else self._lengths[tokens].sum()
        out = np.empty(word_bytes + tokens.size + logs.size * _MAX_NUMBER_BYTES + _SPARE, np.uint8)
        lines = logs, len(logs) - 1, tokens, *tokens.shape
        return out[: call(kernels, "write_lines", *lines, self._text, self._offsets, out)]
