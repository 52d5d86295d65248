"""The table between tokens and ids."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import require_format
from seqcore.text.characters import first_eight_bytes
from seqcore.text.columns import text_array
from seqcore.text.directions import language_tag
from seqcore.text.string_index import StringIndex
from seqcore.text.word_kernels import number_strings
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS, UNK

FORMAT = 2  # Only a vocabulary with language tags needs it. The others are written as 1.
VOCABULARY_FILE = "vocabulary.json"


def count_table(tokens: pa.Array, counts: np.ndarray) -> pa.Table:
    return pa.table({"token": tokens.cast(pa.large_string()), "count": counts.astype(np.int64)})


def _is_ranked(counts: np.ndarray, tokens: pa.Array) -> bool:
    steps = np.diff(counts)
    return bool(
        (steps <= 0).all() and np.asarray(pc.less(tokens[:-1], tokens[1:]))[steps == 0].all()
    )


def ranked(counts: pa.Table) -> pa.Table:
    """Put the most frequent token first. Ties go by code point."""
    numbers, tokens = counts["count"].to_numpy(), counts["token"].combine_chunks()
    if _is_ranked(numbers, tokens):
        return counts
    # NumPy sorts numbers many times faster than Arrow sorts strings, so Arrow only breaks the ties.
    starts = first_eight_bytes(tokens)
    order = np.argsort(starts)
    order = order[np.argsort(-numbers[order], kind="stable")]
    is_as_next = (np.diff(numbers[order]) == 0) & (np.diff(starts[order]) == 0)
    is_tied = np.append(is_as_next, False) | np.append(False, is_as_next)
    tied = order[is_tied]
    by_count_and_token = [("count", "descending"), ("token", "ascending")]
    order[is_tied] = tied[pc.sort_indices(counts.take(tied), by_count_and_token)]
    return counts.take(order)


def summed_by_token(rows: pa.Table) -> pa.Table:
    indices, tokens = number_strings(rows["token"])
    sums = np.zeros(len(tokens), np.int64)
    np.add.at(sums, indices, rows["count"].to_numpy())
    return count_table(tokens, sums)


def sum_counts(tables: Sequence[pa.Table]) -> pa.Table:
    """Add up count tables, and rank the sums."""
    return ranked(summed_by_token(pa.concat_tables(tables)))


@dataclass(frozen=True)
class Vocabulary:
    """Tokens in id order, with their counts in the training rows."""

    tokens: Sequence[str]
    counts: Sequence[int]
    # For each target language, the id of the token that asks a translator for it.
    language_tags: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def build(cls, reserved: dict[str, int], best: pa.Table, unknown: int) -> "Vocabulary":
        """`unknown` is the number of training tokens that get no entry of their own."""
        return cls(
            [*SPECIAL_TOKENS, *reserved, *best["token"].to_pylist()],
            [0, 0, 0, unknown, *reserved.values(), *best["count"].to_pylist()],
        )

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def spellings(self) -> pa.Array:
        return text_array(self.tokens)

    @cached_property
    def _ordinary(self) -> StringIndex:
        spellings = self.spellings
        if self.language_tags:  # No token has a space, so a text can never spell a tag.
            is_tag = np.isin(np.arange(len(self)), list(self.language_tags.values()))
            spellings = pc.if_else(is_tag, pc.utf8_replace_slice(spellings, 0, 0, "a "), spellings)
        return StringIndex(spellings[len(SPECIAL_TOKENS) :])

    def with_language_tags(self, languages: Sequence[str]) -> "Vocabulary":
        """Return it with a tag for each of the languages. New ones come last, so no id changes."""
        new = [each for each in languages if each not in self.language_tags]
        return Vocabulary(
            [*self.tokens, *map(language_tag, new)],
            [*self.counts, *[0] * len(new)],
            {**self.language_tags, **{each: at for at, each in enumerate(new, len(self))}},
        )

    def ids(self, tokens: pa.Array) -> np.ndarray:
        """Return each token's id, or UNK. Text such as "<eos>" never gets a special token's id."""
        places = self._ordinary.find(tokens)
        return np.where(places < 0, UNK, places + len(SPECIAL_TOKENS))

    def save(self, path: Path) -> None:
        document = {"format": 1, "tokens": self.tokens, "counts": self.counts}
        if self.language_tags:
            document |= {"format": FORMAT, "language_tags": self.language_tags}
        path.write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> "Vocabulary":
        document = json.loads(path.read_bytes())
        require_format(document, FORMAT, path)
        return cls(document["tokens"], document["counts"], document.get("language_tags", {}))
