"""Learns the model that SentencePiece's BPE trainer would, byte for byte, several times as fast."""

import ctypes
import re
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from seqcore.base.native_library import call
from seqcore.tokenizers.special_tokens import WORD_START
from seqcore.tokenizers.word_sample import weighted_characters

_ANY_SCRIPT = _NO_SYMBOL = -1
# SentencePiece puts a tab, which never merges, in place of text that names one of its byte pieces.
_BYTE_PIECE, _BOUNDARY = re.compile("<0x[0-9A-F]{2}>"), "\t"


class TrainPieces(Protocol):
    def __call__(self, words: Sequence[str], counts: Iterable[int], **options: Any) -> bytes:
        """Return the model that SentencePiece learns, with these options in place of the job's."""


def _joinable(train: TrainPieces, first: str, others: Sequence[str]) -> set[str]:
    """Return the characters that SentencePiece would put in one piece after `first`."""
    words = [first + each for each in others]
    options = {"vocab_size": 2 * len(words) + 2, "add_dummy_prefix": False, "byte_fallback": False}
    pieces = ModelProto.FromString(train(words, [1] * len(words), **options)).pieces
    return {each.piece[1] for each in pieces if len(each.piece) == 2}


def _scripts(train: TrainPieces, alphabet: Sequence[str]) -> np.ndarray:
    """Number each character's script. A piece has only one, and a combining mark goes with any.

    SentencePiece is asked, since its table depends on its version of Unicode.
    """
    scripts, unknown = dict[str, int](), [each for each in alphabet if each != WORD_START]
    if unknown:
        marks = _joinable(train, "a", unknown) & _joinable(train, "1", unknown)
        unknown = [each for each in unknown if each not in marks]
    while unknown:
        scripts |= dict.fromkeys(_joinable(train, unknown[0], unknown), len(scripts))
        unknown = [each for each in unknown[1:] if each not in scripts]
    return np.array([scripts.get(each, _ANY_SCRIPT) for each in alphabet], np.int32)


def _covered(codes: np.ndarray, weights: np.ndarray) -> list[str]:
    """Return the characters that get a piece, most frequent first.

    SentencePiece stops once their share is 1 as a float32, which leaves out the very rarest.
    """
    counts = np.bincount(codes, weights)
    present = np.flatnonzero(counts)
    ranking = present[np.argsort(-counts[present], kind="stable")]
    shares_before = (np.cumsum(counts[ranking]) - counts[ranking]) / counts.sum()
    covered = map(chr, ranking[shares_before.astype(np.float32) < 1].tolist())
    return [each for each in covered if each != _BOUNDARY]


def learn_model(
    kernels: ctypes.CDLL, train: TrainPieces, words: Sequence[str], counts: np.ndarray, size: int
) -> bytes:
    """Return a model of at most `size` pieces."""
    # A model of one character supplies the settings, the bytes and the unknown piece.
    model = ModelProto.FromString(train([words[0][0]], [1]))
    normal = ModelProto.SentencePiece.NORMAL
    del model.pieces[sum(each.type != normal for each in model.pieces) :]
    if model.trainer_spec.byte_fallback:
        words = [_BYTE_PIECE.sub(_BOUNDARY, each) if "<0x" in each else each for each in words]
    codes, weights = weighted_characters(words, counts)
    characters = _covered(codes, weights)
    alphabet = sorted(characters)
    indices = np.full(codes.max() + 1, _NO_SYMBOL, np.int32)
    indices[list(map(ord, alphabet))] = range(len(alphabet))
    text, weights = np.pad(indices[codes], 1, constant_values=_NO_SYMBOL), np.pad(weights, 1)
    merges = np.empty((min(size - len(model.pieces) - len(alphabet), 3 * len(text)), 2), np.int32)
    symbols = _scripts(train, alphabet), len(alphabet), int(indices[ord(WORD_START)])
    count = call(kernels, "learn_merges", text, weights, len(text), *symbols, len(merges), merges)
    spellings = list(alphabet)
    for left, right in merges[:count].tolist():
        spellings.append(spellings[left] + spellings[right])
    for rank, piece in enumerate([*spellings[len(alphabet) :], *characters]):
        model.pieces.add(piece=piece, score=-float(rank))
    model.trainer_spec.vocab_size = len(model.pieces)
    return bytes(model.SerializeToString())
