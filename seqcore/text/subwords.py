"""SentencePiece's BPE and unigram pieces, learnt from word counts and applied per distinct word."""

import io
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import sentencepiece

from seqcore.errors import ConfigError
from seqcore.ragged import Ragged
from seqcore.text.splitters import CharSplitter
from seqcore.text.words import Words, text_array

WORD_START = "▁"
_BYTES = 256
_BYTE_RUN = re.compile(r"(?:\0[0-9A-F]{2})+")
# SentencePiece reads a "▁" in the text as a space and drops a "▅". Control characters, which
# cleaned text never holds, stand in for them so that both come back unchanged.
_HIDE = str.maketrans("▁▅", "\x11\x12")
_REVEAL = str.maketrans("\x11\x12", "▁▅")
# Its trainer skips any word that holds the name of its unknown piece.
_UNKNOWN_PIECE = "\x13"
# Its BPE trainer keeps positions in 16 bits, and a line without spaces is a single word.
_LONGEST_TRAINING_WORD = 1000


def _alphabet(words: list[str], counts: np.ndarray) -> list[str]:
    """Return the words' characters, most frequent first."""
    characters = CharSplitter().split(words)
    weights = np.repeat(counts, characters.rows.lengths)
    frequency = np.bincount(characters.rows.values, weights, len(characters.dictionary))
    ranked = sorted(zip(-frequency, characters.dictionary.to_pylist(), strict=True))
    return [character for _, character in ranked]


def learn_pieces(kind: str, words: pa.Table, size: int, taken: int) -> bytes:
    """Return a SentencePiece model whose pieces fit a vocabulary of `size` with `taken` in use."""
    room = size - taken
    spellings = [w[:_LONGEST_TRAINING_WORD].translate(_HIDE) for w in words["token"].to_pylist()]
    counts = words["count"].to_numpy()
    alphabet = _alphabet(spellings, counts)
    # Bytes spell any unseen character, but a very small vocabulary has no room for them.
    has_bytes = room >= _BYTES + min(len(alphabet), _BYTES)
    if has_bytes and len(alphabet) > room - _BYTES:
        rare = dict.fromkeys(map(ord, alphabet[(room - _BYTES) * 3 // 4 :]))
        spellings = [word.translate(rare) for word in spellings]
    elif len(alphabet) > room:
        raise ConfigError(
            "tokenizer.size",
            f"is {size}, too few for the corpus's {len(alphabet)} distinct characters; "
            f"use {taken + min(len(alphabet), 2 * _BYTES)} or more",
        )
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"{w}\t{n}" for w, n in zip(spellings, counts, strict=True) if w),
        input_format="tsv",
        model_writer=model,
        model_type=kind,
        vocab_size=room + 1,
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=has_bytes,
        normalization_rule_name="identity",
        unk_piece=_UNKNOWN_PIECE,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,  # The unigram trainer's result depends on its thread count.
        minloglevel=2,
    )
    return model.getvalue()


class SubwordSplitter:
    def __init__(self, model: bytes, whole_words: Sequence[str]) -> None:
        self.model = model
        self._processor = processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        pieces = processor.id_to_piece(list(range(len(processor))))
        self.pieces = text_array(pieces)
        self.unknown_piece: int = processor.unk_id()
        self._spelling = {word: f" {word.translate(_HIDE)}" for word in whole_words}
        for index, piece in enumerate(pieces):
            is_byte = processor.is_byte(index)
            text = f"\0{piece[3:5]}" if is_byte else piece.replace(WORD_START, " ")
            self._spelling.setdefault(piece, text)

    def split(self, words: list[str]) -> Words:
        hidden = "\n".join(words).translate(_HIDE).split("\n")[: len(words)]
        return Words(Ragged.from_lists(self._processor.encode(hidden, num_threads=1)), self.pieces)

    def halves(self) -> dict[str, tuple[str, str]]:
        """Return, for each piece that two others can spell, the pair that ranks highest."""
        processor = self._processor
        scores = {
            piece: processor.get_score(index)
            for index, piece in enumerate(self.pieces.to_pylist())
            if not processor.is_byte(index)
        }
        found = {}
        for piece in scores:
            cuts = ((piece[:at], piece[at:]) for at in range(1, len(piece)))
            if pairs := [pair for pair in cuts if pair[0] in scores and pair[1] in scores]:
                found[piece] = max(pairs, key=lambda pair: scores[pair[0]] + scores[pair[1]])
        return found

    def whole(self, word: str) -> list[str]:
        return [word]

    def join(self, tokens: Sequence[str]) -> str:
        text = "".join(self._spelling.get(token, token) for token in tokens)
        return _BYTE_RUN.sub(_decode_bytes, text).translate(_REVEAL)


def _decode_bytes(run: re.Match[str]) -> str:
    return bytes.fromhex(run[0].replace("\0", "")).decode(errors="replace")
