"""WordPiece: matches the longest piece first, and writes ## before a piece inside a word."""

from collections.abc import Sequence

import pyarrow as pa

from seqcore.base.ragged import Ragged
from seqcore.text.columns import Words
from seqcore.tokenizers.special_tokens import CONTINUATION, WORD_START
from seqcore.tokenizers.subwords import SubwordSplitter, escape


class WordPieceSplitter(SubwordSplitter):
    """Uses pieces that were learnt by BPE, as Hugging Face's WordPiece trainer does too."""

    def __init__(self, model: bytes, whole_words: Sequence[str]) -> None:
        super().__init__(model, whole_words)
        self._ids = self.text_pieces()
        self._longest = max(map(len, self._ids))

    def token_for(self, piece: str) -> str:
        if not piece.startswith(WORD_START):
            return CONTINUATION + piece
        # Without its "▁", a lone "▁" would be empty, and "▁##x" would look like a continuation.
        return piece if piece == WORD_START or piece[1:].startswith(CONTINUATION) else piece[1:]

    def learnt_rules(self) -> object:
        """The longest match wins, whatever its score."""
        return None

    def _longest_first(self, word: str) -> list[int]:
        text, start, ids = WORD_START + escape(word), 0, []
        while start < len(text):
            end = min(start + self._longest, len(text))
            while end > start and text[start:end] not in self._ids:
                end -= 1
            if end > start:
                ids.append(self._ids[text[start:end]])
            else:
                spelled = [self.byte_ids[value] for value in text[start].encode()]
                ids += spelled[:1] if spelled[0] == self.unknown_piece else spelled
            start = max(end, start + 1)
        return ids

    def split(self, words: pa.Array) -> Words:
        ids = list(map(self._longest_first, words.to_pylist()))
        return Words(Ragged.from_lists(ids), self.pieces)
