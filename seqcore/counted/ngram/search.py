"""Looks up many n-grams at once in one level of a trie, in C++ or else with NumPy."""

import ctypes
from functools import cache
from pathlib import Path

import numpy as np

from seqcore.base.native_library import call, load_library


@cache
def library() -> ctypes.CDLL | None:
    return load_library(Path(__file__).parent)


def _bisect(
    starts: np.ndarray, words: np.ndarray, contexts: np.ndarray, tokens: np.ndarray
) -> np.ndarray:
    indices = starts[contexts].astype(np.int64)
    lengths = starts[contexts + 1] - indices
    searching = np.flatnonzero(lengths > 1)
    while len(searching):
        half = lengths[searching] // 2
        indices[searching] += half * (words[indices[searching] + half] <= tokens[searching])
        lengths[searching] -= half
        searching = searching[lengths[searching] > 1]
    is_found = lengths > 0
    is_found[is_found] = words[indices[is_found]] == tokens[is_found]
    return np.where(is_found, indices, -1)


def find_followers(
    starts: np.ndarray, words: np.ndarray, contexts: np.ndarray, tokens: np.ndarray
) -> np.ndarray:
    """Return the index in `words` of each token among its context's followers, or -1.

    A context's followers are words[starts[context] : starts[context + 1]], which are sorted.
    """
    if (kernels := library()) is None:
        return _bisect(starts, words, contexts, tokens)
    arrays = zip((starts, words, contexts, tokens), ("u4", "i4", "i8", "i4"), strict=True)
    starts, words, contexts, tokens = (np.ascontiguousarray(*each) for each in arrays)
    out = np.empty(len(tokens), np.int64)
    call(kernels, "find_followers", starts, words, len(words), contexts, tokens, len(out), out)
    return out
