"""Adds codes to some plain pairs of each update, so that any corpus teaches a model to keep them.

A placeholder replaces a word and its translation, or stands before both. Tags go around a word or
a phrase and around its translation. It all happens on ids, for all of the chosen rows at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.base.ragged import Ragged, offsets_of
from seqcore.tokenizers.slot_ids import SlotIds
from seqcore.training.batching import Shard
from seqcore.training.objectives.word_links import RowWords, WordLinker, find_words

_MAX_ROWS = 64  # In one update. More would slow a large update, and teach no more.
_SAMPLE_SHARDS, _SAMPLE_ROWS = 8, 24_000
_MAX_PHRASE_WORDS, _PHRASE_TRIES = 6, 2
_MEAN_CODES = 2.2  # In a row that gets any.
# Numbering starts at a later slot in this share of the rows, so that every slot is learnt.
_SHIFTED_SHARE, _MAX_SHIFT = 0.4, 12
_REPLACED, _PRECEDED, _TAGGED = 1, 2, 3
_KINDS, _KIND_SHARES = (_REPLACED, _PRECEDED, _TAGGED), (0.6, 0.12, 0.28)


@dataclass(frozen=True)
class _Codes:
    """Each array has a value for each code or pair of tags, by row and in the source's order."""

    rows: np.ndarray
    kinds: np.ndarray
    firsts: np.ndarray  # (2, codes): the first word on each side.
    lasts: np.ndarray
    numbers: np.ndarray  # Placeholders and pairs of tags are each counted within their row.


def _phrases(links: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """Return rows and the first and last words of phrases that translate each other."""
    rows, places = np.arange(len(links)), np.arange(links.shape[1])
    is_free, found = np.ones(links.shape, bool), []
    for _ in range(_PHRASE_TRIES):
        first = (random.random(links.shape) * (links >= 0)).argmax(1)[:, None]
        ends = (places > first) & (places < first + _MAX_PHRASE_WORDS) & (links >= 0)
        last = (random.random(links.shape) * ends).argmax(1)[:, None]
        is_inside = (places >= first) & (places <= last)
        low = np.where(is_inside & (links >= 0), links, np.inf).min(1, keepdims=True)
        high = np.where(is_inside, links, -1).max(1, keepdims=True)
        is_crossed = ~is_inside & (links >= low) & (links <= high) | is_inside & ~is_free
        is_kept = ends.any(1) & ~is_crossed.any(1) & (random.random(len(links)) < 0.3)
        is_free &= ~(is_inside & is_kept[:, None])
        columns = rows[:, None], first, low, last, high
        found.append(np.hstack(columns)[is_kept].astype(np.int64))
    return list(np.concatenate(found).T)


def _draw_codes(links: np.ndarray, counts: np.ndarray, random: np.random.Generator) -> _Codes:
    """A rare word is the likelier to be chosen, as real placeholders stand for names and things."""
    priorities = np.where(
        links >= 0, random.exponential(size=links.shape) * (counts + 20) ** 0.5, np.inf
    )
    ranks = priorities.argsort(1).argsort(1)
    wanted = random.geometric(1 / _MEAN_CODES, (len(links), 1))
    rows, words = np.nonzero((links >= 0) & (ranks < wanted))
    kinds, places = random.choice(_KINDS, len(rows), p=_KIND_SHARES), [words, links[rows, words]]
    phrase_rows, *edges = _phrases(links, random)
    rows = np.append(phrase_rows, rows)
    kinds = np.append(np.full(len(phrase_rows), _TAGGED), kinds)
    firsts, lasts = np.hstack([edges[:2], places]), np.hstack([edges[2:], places])
    order = np.lexsort([firsts[0], rows])  # It is stable, so a phrase precedes its first word.
    rows, kinds = rows[order], kinds[order]
    shifts = random.integers(_MAX_SHIFT, size=len(links))
    numbers = (shifts * (random.random(len(links)) < _SHIFTED_SHARE))[rows]
    for is_own in (kinds == _TAGGED, kinds != _TAGGED):
        own = rows[is_own]
        numbers[is_own] += np.arange(len(own)) - np.searchsorted(own, own)
    return _Codes(rows, kinds, firsts[:, order], lasts[:, order], numbers)


def _with_codes(rows: Ragged, words: RowWords, slots: SlotIds, codes: _Codes, side: int) -> Ragged:
    """Write the codes as `SlotTokenizer` would encode them from text."""
    ids, space = rows.values, slots.space
    starts = words.starts[codes.rows, codes.firsts[side]]
    ends = words.ends[codes.rows, codes.lasts[side]]
    is_tagged, is_first = codes.kinds == _TAGGED, starts == rows.offsets[codes.rows]
    has_space = slots.has_space[ids[starts]] & (space is not None)
    # An opening tag or a placeholder that precedes a word stands before the word's space.
    befores = starts - (~is_first & (ids[starts - 1] == space) & (codes.kinds != _REPLACED))
    has_space |= befores < starts
    # A tag that opens a row is a word of its own, so the outermost such tag needs a space.
    opens_row = np.flatnonzero(is_tagged & has_space & (befores == rows.offsets[codes.rows]))
    is_outermost = np.zeros(len(starts), bool)
    is_outermost[opens_row[np.unique(codes.rows[opens_row], return_index=True)[1]]] = True
    pairs = codes.numbers % len(slots.openings)
    placeholders = slots.placeholders[codes.numbers % len(slots.placeholders)]
    # Where tokens meet in one place, tags close from the inside, and then open from outside.
    widths, spaces = ends - starts + 1, np.full(len(starts), space or 0)
    is_phrase = codes.firsts[0] < codes.lasts[0]
    last = 4 * len(ids) + 8
    insertions = [
        (is_tagged, ends, 2 * widths + is_phrase - last, slots.closings[pairs]),
        (is_outermost, befores, 0 * widths, spaces),
        (is_tagged, befores, last - 2 * widths - is_phrase, slots.openings[pairs]),
        (~is_tagged & has_space, befores, 0 * widths + last, spaces),
        (~is_tagged, befores, 0 * widths + last + 1, placeholders),
    ]
    of_rows, places, ranks, tokens = np.hstack(
        [np.stack([codes.rows, *columns])[:, mask] for mask, *columns in insertions]
    )
    is_kept, is_replaced = np.zeros(len(ids) + 1, np.int64), codes.kinds == _REPLACED
    np.add.at(is_kept, starts[is_replaced], -1)
    np.add.at(is_kept, ends[is_replaced], 1)
    kept = np.flatnonzero(is_kept.cumsum()[:-1] == 0)
    of_rows = np.append(of_rows, rows.rows_of_values()[kept])
    ranks = np.append(ranks, np.full(len(kept), last + 2))
    order = np.lexsort([ranks, np.append(places, kept), of_rows])
    values = np.append(tokens, ids[kept])[order].astype(ids.dtype)
    return Ragged(values, offsets_of(np.bincount(of_rows, minlength=len(rows))))


def _sample(shards: Sequence[Shard]) -> list[Ragged]:
    """Return the same rows on every worker, from shards all over the corpus, in a random order."""
    count, random, parts = min(len(shards), _SAMPLE_SHARDS), np.random.default_rng(0), []
    for index in (at * len(shards) // count for at in range(count)):
        sides = shards[index].load()
        rows = random.permutation(len(sides[0]))[: _SAMPLE_ROWS // count]
        parts.append([side.take(rows) for side in sides])
    sides = [Ragged.concatenate(each) for each in zip(*parts, strict=True)]
    order = random.permutation(len(sides[0]))
    return [side.take(order) for side in sides]


@dataclass(frozen=True)
class CodeAdder:
    slots: Sequence[SlotIds]  # One for each side.
    linker: WordLinker
    rate: float
    max_length: int

    @classmethod
    def of(
        cls, slots: Sequence[SlotIds], shards: Sequence[Shard], rate: float, max_length: int
    ) -> "CodeAdder":
        source, target = map(find_words, _sample(shards), slots)
        return cls(slots, WordLinker.learn(source.hashes, target.hashes), rate, max_length)

    def add(self, source: Ragged, target: Ragged, random: np.random.Generator) -> list[Ragged]:
        """Return the pairs, about `rate` of them with codes. Those with real codes get no more."""
        slots = self.slots
        is_code = np.isin(source.values, np.append(slots[0].placeholders, slots[0].openings))
        is_plain = source.with_values(is_code.astype(np.int64)).sums() == 0
        is_drawn = (random.random(len(source)) < self.rate) & is_plain
        chosen = random.permutation(np.flatnonzero(is_drawn))[:_MAX_ROWS]
        if not len(chosen):
            return [source, target]
        plain = source.take(chosen), target.take(chosen)
        words = list(map(find_words, plain, slots))
        links = self.linker.links(words[0].hashes, words[1].hashes, slots[0].is_shared)
        codes = _draw_codes(links, self.linker.source_counts[words[0].hashes], random)
        coded = [_with_codes(plain[at], words[at], slots[at], codes, at) for at in (0, 1)]
        fits = np.maximum(coded[0].lengths, coded[1].lengths) <= self.max_length
        order = np.arange(len(source))
        order[chosen[fits]] = len(source) + np.flatnonzero(fits)
        pairs = zip((source, target), coded, strict=True)
        return [Ragged.concatenate(pair).take(order) for pair in pairs]
