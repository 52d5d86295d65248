"""Finding many n-grams at once in a trie's level."""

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
    places = starts[contexts].astype(np.int64)
    lengths = starts[contexts + 1] - places
    searching = np.flatnonzero(lengths > 1)
    while len(searching):
        half = lengths[searching] // 2
        places[searching] += half * (words[places[searching] + half] <= tokens[searching])
        lengths[searching] -= half
        searching = searching[lengths[searching] > 1]
    is_found = lengths > 0
    is_found[is_found] = words[places[is_found]] == tokens[is_found]
    return np.where(is_found, places, -1)


def find_followers(
    starts: np.ndarray, words: np.ndarray, contexts: np.ndarray, tokens: np.ndarray
) -> np.ndarray:
    """Return each token's place within words[starts[context] : starts[context + 1]], or -1."""
    if (kernels := library()) is None:
        return _bisect(starts, words, contexts, tokens)
    arrays = zip((starts, words, contexts, tokens), ("u4", "i4", "i8", "i4"), strict=True)
    starts, words, contexts, tokens = (np.ascontiguousarray(*each) for each in arrays)
    found = np.empty(len(tokens), np.int64)
    call(kernels, "find_followers", starts, words, len(words), contexts, tokens, len(found), found)
    return found
