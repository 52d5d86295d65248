"""SentencePiece's BPE and unigram pieces, learnt from word counts and applied per distinct word."""

import io
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import sentencepiece

from seqcore.base.errors import ConfigError
from seqcore.base.ragged import Ragged
from seqcore.text.byte_kernels import find_byte
from seqcore.text.columns import Words, text_array
from seqcore.text.native import buffers_of
from seqcore.tokenizers import bpe
from seqcore.tokenizers.bpe.encoding import MAX_PIECES, BpeEncoder
from seqcore.tokenizers.special_tokens import WORD_START
from seqcore.tokenizers.splitters import Splitter
from seqcore.tokenizers.word_sample import (
    MAX_WORD_CHARS,
    scaled_down,
    weighted_characters,
)

_BYTES = 256
_BYTE_RUN = re.compile(r"(?:\0[0-9A-F]{2})+")
# SentencePiece reads a "▁" in the text as a space and drops a "▅". Control characters, which
# cleaned text never holds, stand in for them so that both come back unchanged.
_UNESCAPE = str.maketrans("\x11\x12", "▁▅")
# The trainer skips words that contain the unknown piece's name, so that is a control character too.
_UNKNOWN_PIECE = "\x13"
# The unigram trainer writes out each word as often as it occurs, and needs about 12 bytes of
# memory for each byte of that text.
_MAX_UNIGRAM_BYTES = 64_000_000
_WORTH_COMPILED_WORDS = 2000  # For fewer, setting up the compiled encoder costs more than it saves.


def escape(text: str) -> str:
    return text.replace("▁", "\x11").replace("▅", "\x12")


def _escape_all(words: pa.Array) -> pa.Array:
    text = buffers_of(words)[0]
    if 0x96 not in text[find_byte(text.data, b"\xe2") + 1]:  # Both start with these two bytes.
        return words
    return text_array(list(map(escape, words.to_pylist())))


def _alphabet(words: list[str], counts: np.ndarray) -> list[str]:
    """Return the words' characters, most frequent first. A space stands for the word's start."""
    totals = np.bincount(*weighted_characters(words, counts))
    characters = {chr(code): totals[code] for code in np.flatnonzero(totals).tolist()}
    characters[" "] = characters.pop(WORD_START)
    return sorted(characters, key=lambda each: (-characters[each], each))


def _train(words: Sequence[str], counts: Iterable[int], **options: Any) -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"{w}\t{n}" for w, n in zip(words, counts, strict=True)),
        input_format="tsv",
        model_writer=model,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        unk_piece=_UNKNOWN_PIECE,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,  # The unigram trainer's result depends on its thread count.
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def learn_pieces(kind: str, words: pa.Table, size: int, taken: int) -> bytes:
    """Return a SentencePiece model for a vocabulary of `size` that has `taken` entries already."""
    room = size - taken
    if kind == "unigram":
        words = scaled_down(words, _MAX_UNIGRAM_BYTES)
    spellings = [escape(w[:MAX_WORD_CHARS]) for w in words["token"].to_pylist()]
    counts = words["count"].to_numpy()
    alphabet = _alphabet(spellings, counts)
    # Byte pieces can spell any unseen character, but a very small vocabulary has no room for them.
    has_bytes = room >= _BYTES + min(len(alphabet), _BYTES)
    if has_bytes and len(alphabet) > room - _BYTES:
        # Hide the rarest characters, so that a quarter of the room is left for longer pieces.
        rare = dict.fromkeys(map(ord, alphabet[(room - _BYTES) * 3 // 4 :]))
        spellings = [word.translate(rare) for word in spellings]
        spellings, counts = list(filter(None, spellings)), counts[list(map(bool, spellings))]
    elif len(alphabet) > room:
        raise ConfigError(
            "tokenizer.size",
            f"is {size}, too few for the corpus's {len(alphabet)} distinct characters; "
            f"use {taken + min(len(alphabet), 2 * _BYTES)} or more",
        )
    model_type = "unigram" if kind == "unigram" else "bpe"
    train = partial(_train, model_type=model_type, vocab_size=room + 1, byte_fallback=has_bytes)
    if model_type == "bpe" and (kernels := bpe.library()):
        from seqcore.tokenizers.bpe.learning import learn_model  # Protobuf is slow to import.

        return learn_model(kernels, train, spellings, counts, room + 1)
    return train(spellings, counts)


class SubwordSplitter(Splitter):
    def __init__(self, model: bytes, whole_words: Sequence[str]) -> None:
        self.model = model
        self._processor = processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.unknown_piece: int = processor.unk_id()
        self._names = processor.id_to_piece(list(range(len(processor))))
        self._tokens = list(self._names)
        for piece, index in self.text_pieces().items():
            self._tokens[index] = self.token_for(piece)
        self.pieces = text_array(self._tokens)
        self._spelling = {word: f" {escape(word)}" for word in whole_words}
        for index, piece in enumerate(self._names):
            is_byte = processor.is_byte(index)
            # The byte piece <0xE2> is spelled as NUL and "E2", which `join` then decodes.
            text = f"\0{piece[3:5]}" if is_byte else piece.replace(WORD_START, " ")
            self._spelling.setdefault(self._tokens[index], text)

    def text_pieces(self) -> dict[str, int]:
        """Return SentencePiece's id of each piece that is neither a byte nor the unknown one."""
        return {
            piece: index
            for index, piece in enumerate(self._names)
            if index != self.unknown_piece and not self._processor.is_byte(index)
        }

    @cached_property
    def byte_ids(self) -> list[int]:
        """The piece for each byte, which is the unknown one if the model has no bytes."""
        return [self._processor.piece_to_id(f"<0x{value:02X}>") for value in range(_BYTES)]

    def scores(self) -> dict[str, float]:
        return {piece: self._processor.get_score(i) for piece, i in self.text_pieces().items()}

    def token_for(self, piece: str) -> str:
        """Return the vocabulary's spelling of a SentencePiece piece."""
        return piece

    def split(self, words: pa.Array) -> Words:
        escaped = _escape_all(words).to_pylist()
        return Words(Ragged.from_lists(self._processor.encode(escaped, num_threads=1)), self.pieces)

    def learnt_rules(self) -> object:
        return self.scores()

    def halves(self) -> dict[str, tuple[str, str]]:
        """Return, for each piece that two others can spell, the pair with the highest score."""
        scores, halves = self.scores(), {}
        for piece in scores:
            cuts = ((piece[:at], piece[at:]) for at in range(1, len(piece)))
            if pairs := [pair for pair in cuts if pair[0] in scores and pair[1] in scores]:
                first, last = max(pairs, key=lambda pair: scores[pair[0]] + scores[pair[1]])
                halves[self.token_for(piece)] = self.token_for(first), self.token_for(last)
        return halves

    def join(self, tokens: Sequence[str]) -> str:
        text = "".join(self._spelling.get(token, token) for token in tokens)
        return _BYTE_RUN.sub(_decode_bytes, text).translate(_UNESCAPE)


class BpeSplitter(SubwordSplitter):
    @cached_property
    def _encoder(self) -> BpeEncoder:
        return BpeEncoder(self.text_pieces(), self.scores(), self.byte_ids, self.unknown_piece)

    def split(self, words: pa.Array) -> Words:
        is_suited = len(words) >= _WORTH_COMPILED_WORDS and len(self.pieces) <= MAX_PIECES
        if not is_suited or (kernels := bpe.library()) is None:
            return super().split(words)
        return Words(self._encoder.encode(kernels, _escape_all(words)), self.pieces)

    def learnt_rules(self) -> object:
        """The scores only put the merges in order, and a single character is not a merge."""
        scores = self.scores()
        return sorted((piece for piece in scores if len(piece) > 1), key=scores.__getitem__)


def _decode_bytes(run: re.Match[str]) -> str:
    return bytes.fromhex(run[0].replace("\0", "")).decode(errors="replace")
