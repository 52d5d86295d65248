"""Counts tag pairs and word-tag pairs, and estimates a hidden Markov model from the counts.

A pair is counted as one string with a tab inside, so its counts are summed by the same code as a
vocabulary's.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import InputError
from seqcore.base.ragged import offsets_of
from seqcore.counted.hmm.model import Hmm
from seqcore.counted.hmm.word_classes import class_of, learn_classes
from seqcore.text.byte_kernels import hash_strings
from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS, UNK
from seqcore.tokenizers.vocabulary import Vocabulary, count_table, sum_counts

_MAX_TAGS = 2000
_MAX_RARE_COUNT = 3  # Unknown words are tagged like the words that are at most this frequent.
_MAX_RARE_WORDS = 50_000
_MAX_RARE_CANDIDATES = 1_000_000  # The sample of rare words is drawn from at most this many.
_OTHER_WORDS = ""  # Stands for the words that `_condense` sums. No real word is empty.


def _pair_table(firsts: pa.Array, seconds: pa.Array, counts: np.ndarray) -> pa.Table:
    return count_table(pc.binary_join_element_wise(firsts, seconds, text_array(["\t"])[0]), counts)


def _count_pairs(sides: list[np.ndarray], names: list[pa.Array]) -> pa.Table:
    keys, counts = np.unique_counts(sides[0].astype(np.int64) * len(names[1]) + sides[1])
    firsts, seconds = divmod(keys, max(len(names[1]), 1))
    return _pair_table(names[0].take(firsts), names[1].take(seconds), counts)


def first_parts(pairs: pa.Table) -> pa.ChunkedArray:
    return pc.list_element(pc.split_pattern(pairs["token"], "\t"), 0)


def count_emissions(words: Words, tags: Words) -> pa.Table:
    return _count_pairs([words.rows.values, tags.rows.values], [words.dictionary, tags.dictionary])


def count_transitions(tags: Words) -> pa.Table:
    """Count adjacent tags. The empty tag stands for a row's start and end."""
    edge, names = len(tags.dictionary), pa.concat_arrays([tags.dictionary, text_array([""])])
    sides = [tags.rows.framed(first=edge).values, tags.rows.framed(last=edge).values]
    return _count_pairs(sides, [names, names])


def _split(pairs: pa.Table) -> tuple[pa.Array, pa.Array, np.ndarray]:
    """Return the pairs' first parts, second parts and counts."""
    pairs = pairs.sort_by("token")
    parts = pc.split_pattern(pairs["token"].combine_chunks(), "\t")
    return pc.list_element(parts, 0), pc.list_element(parts, 1), pairs["count"].to_numpy()


def _tags_of(transitions: pa.Table) -> pa.Array:
    firsts = first_parts(transitions).unique()
    tags = firsts.filter(pc.not_equal(firsts, "")).sort()
    if len(tags) > _MAX_TAGS:
        raise InputError(
            f"The corpus has {len(tags):,} distinct tags, and a hidden Markov model takes "
            f"{_MAX_TAGS:,}. Check that each source's `columns` name the words and then the tags."
        )
    return tags


def _transitions(pairs: pa.Table) -> tuple[pa.Array, np.ndarray]:
    """Return the tags, and their transition probabilities with Witten-Bell smoothing."""
    tags, (before, after, counts) = _tags_of(pairs), _split(pairs)
    table = np.zeros((len(tags) + 1,) * 2)
    indices = (pc.index_in(each, tags).fill_null(len(tags)).to_numpy() for each in (before, after))
    table[tuple(indices)] = counts
    table += np.count_nonzero(table, axis=1)[:, None] * table.sum(axis=0) / table.sum()
    return tags, table / table.sum(axis=1, keepdims=True)


def _rare_candidates(words: pa.Array, totals: np.ndarray) -> np.ndarray:
    """Return the indices of the rare words. If they are too many, those with the lowest hashes."""
    is_word = np.asarray(pc.not_equal(words, _OTHER_WORDS))
    rare = np.flatnonzero((totals <= _MAX_RARE_COUNT) & is_word)
    if len(rare) <= _MAX_RARE_CANDIDATES:
        return rare
    hashes = hash_strings(words.take(rare))[0]
    return np.sort(rare[np.argsort(hashes, kind="stable")[:_MAX_RARE_CANDIDATES]])


def _condense(emissions: pa.Table, vocabulary: Vocabulary) -> pa.Table:
    """Sum by tag the words that are neither in the vocabulary nor among the rare candidates."""
    words, tags, counts = _split(emissions)
    encoded = words.dictionary_encode()
    distinct, indices = encoded.dictionary, encoded.indices.to_numpy()
    is_needed = vocabulary.ids(distinct) != UNK
    is_needed[_rare_candidates(distinct, np.bincount(indices, counts))] = True
    words = pc.if_else(is_needed[indices], words, _OTHER_WORDS)
    return sum_counts([_pair_table(words, tags, counts)])


def merge_counts(
    parts: Iterable[tuple[pa.Table, pa.Table]], vocabulary: Vocabulary
) -> tuple[pa.Table, pa.Table]:
    """Join emissions and transitions, keeping only what `estimate` needs, one part at a time.

    All of a word's pairs must be in one part. The result can be a part of a later merge.
    """
    emissions = transitions = count_table(text_array([]), np.empty(0))
    for more_emissions, more_transitions in parts:
        transitions = sum_counts([transitions, more_transitions])
        _tags_of(transitions)  # Words that were taken for tags would fill the memory.
        emissions = _condense(pa.concat_tables([emissions, more_emissions]), vocabulary)
    return emissions, transitions


def _rare_words(
    words: pa.DictionaryArray, tags: np.ndarray, counts: np.ndarray, size: int
) -> tuple[list[str], np.ndarray]:
    """Return a sample of the rare words, and each one's distribution of tags (words, tags)."""
    word_indices = words.indices.to_numpy()
    totals = np.bincount(word_indices, counts)
    rare = _rare_candidates(words.dictionary, totals)
    rare = rare[:: len(rare) // _MAX_RARE_WORDS + 1]
    shares, is_rare = np.zeros((len(rare), size)), np.isin(word_indices, rare)
    shares[np.searchsorted(rare, word_indices[is_rare]), tags[is_rare]] = counts[is_rare]
    return words.dictionary.take(rare).to_pylist(), shares / totals[rare, None]


def estimate(emissions: pa.Table, transitions: pa.Table, vocabulary: Vocabulary) -> Hmm:
    names, transition_table = _transitions(transitions)
    words, tag_names, counts = _split(emissions)
    tags, ids = pc.index_in(tag_names, names).to_numpy(), vocabulary.ids(words)
    totals = np.bincount(tags, counts, len(names))
    rare, shares = _rare_words(words.dictionary_encode(), tags, counts, len(names))
    classes, by_class = learn_classes(rare, shares, totals / totals.sum())

    # Good-Turing: a tag emits unseen words about as often as it emitted words seen once.
    is_known = ids != UNK
    unseen = np.bincount(tags, np.where(is_known, counts == 1, counts), len(names)) + 1
    known = np.bincount(tags, counts * is_known, len(names))
    by_class *= unseen / (unseen + known) / by_class.sum(axis=0)
    seen = np.flatnonzero(is_known)[np.argsort(ids[is_known], kind="stable")]
    class_names, known_words = set(classes), vocabulary.tokens[len(SPECIAL_TOKENS) :]
    sizes = Counter(class_of(word, class_names) for word in known_words)
    return Hmm(
        tags=names.to_pylist(),
        classes=classes,
        transitions=transition_table,
        class_emissions=by_class,
        class_sizes=np.array([sizes[name] for name in classes]),
        starts=offsets_of(np.bincount(ids[seen], minlength=len(vocabulary))),
        seen_tags=tags[seen],
        seen_emissions=counts[seen] / (unseen + known)[tags[seen]],
    )
