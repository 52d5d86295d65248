"""Splits words into the pieces that SentencePiece's BPE would, several times as fast."""

import ctypes
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from seqcore.base.native_library import call
from seqcore.base.ragged import Ragged
from seqcore.text.columns import text_array
from seqcore.text.native import buffers_of
from seqcore.text.string_index import StringIndex
from seqcore.tokenizers.special_tokens import WORD_START

MAX_PIECES = 2**21 - 1  # The C++ packs three pieces into 64 bits.


class BpeEncoder:
    def __init__(
        self,
        ids: Mapping[str, int],
        scores: Mapping[str, float],
        byte_ids: Sequence[int],
        unknown: int,
    ) -> None:
        """`ids` and `scores` are those of the pieces of text. Without bytes, each is `unknown`."""
        best_first = sorted(ids, key=lambda piece: -scores[piece])
        self._pieces = StringIndex(text_array(best_first))
        ranked_ids = np.array([ids[piece] for piece in best_first], np.int32)
        self._tables = len(ids), ranked_ids, np.array(byte_ids, np.int32), unknown

    def encode(self, kernels: ctypes.CDLL, words: pa.Array) -> Ragged:
        text, edges = buffers_of(words)
        # At worst, each byte is a piece. Memory that is never written to costs nothing.
        ids = np.empty(len(text) + len(WORD_START.encode()) * len(words), np.int32)
        offsets = np.empty(len(words) + 1, np.int64)
        model = *self._pieces.table, *self._tables
        call(kernels, "encode_words", *model, text, edges, len(words), ids, offsets)
        return Ragged(ids[: offsets[-1]], offsets)
