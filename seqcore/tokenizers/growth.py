"""Finds what a parent's tokenizer cannot spell, and grows seqmill's own vocabularies for it.

A subword tokenizer lacks characters. Any other lacks whole tokens.
"""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.interface import Tokenizer
from seqcore.tokenizers.new_pieces import add_to_definition, add_to_sentencepiece
from seqcore.tokenizers.splitters import CharSplitter
from seqcore.tokenizers.subwords import SubwordSplitter, escape
from seqcore.tokenizers.vocabulary import count_table
from seqcore.tokenizers.wordwise import WordwiseTokenizer, subword_splitter

_RARE_LETTER = "\U00013080"  # A hieroglyph. Only a tokenizer that falls back on bytes spells it.


def _are_unknown(tokenizer: Tokenizer, characters: list[str]) -> np.ndarray:
    """Each is tried twice in a row, since a word's start and its inside can differ."""
    ids = tokenizer.encode_inside(Words.split(text_array([2 * each for each in characters])))
    return ids.with_values((ids.values == tokenizer.special.unk).astype(np.int64)).sums() > 0


def spells_everything(tokenizer: Tokenizer) -> bool:
    return tokenizer.config.learns_pieces and not _are_unknown(tokenizer, [_RARE_LETTER])[0]


def count_unspelled(tokenizer: Tokenizer, words: Words) -> tuple[pa.Table, int]:
    """Return a count table of the characters or tokens that it lacks, and the count of all."""
    if tokenizer.config.learns_pieces:
        split = CharSplitter().split(tokenizer.normalize(words.dictionary))
        units, counts = split.dictionary, split.counts(row_weights=words.counts())
        counts[np.asarray(pc.is_in(units, text_array([" ", ""])))] = 0
        is_unknown = _are_unknown(tokenizer, units.to_pylist())
    else:
        tokens = tokenizer.tokenize(words)
        units, counts = tokens.dictionary, tokens.counts()
        is_unknown = tokenizer.ids_of(units) == tokenizer.special.unk
        # The word that `tokenizer.unknown` names is meant to be unknown.
        is_unknown &= ~np.asarray(pc.is_in(units, text_array(tokenizer.config.whole_words)))
    return count_table(units, counts).filter(is_unknown & (counts > 0)), int(counts.sum())


def least_count(tokenizer: Tokenizer) -> int:
    """Return how often a token must occur to be added. The parent's own limits still hold."""
    config, vocabulary = tokenizer.config, tokenizer.vocabulary
    if config.learns_pieces:
        return 1
    is_full = config.size is not None and len(vocabulary) >= config.size
    last = (config.size or 0) - 1
    while last in vocabulary.language_tags.values():
        last -= 1
    return max(config.min_freq, vocabulary.counts[last] + 1 if is_full else 1)


def grown(tokenizer: WordwiseTokenizer, unspelled: pa.Table) -> WordwiseTokenizer:
    """Return the tokenizer with further tokens after its own, whose ids stay as they are."""
    splitter, old, units = tokenizer.splitter, tokenizer.vocabulary, unspelled["token"].to_pylist()
    counts = dict(zip(units, unspelled["count"].to_pylist(), strict=True))
    if isinstance(splitter, SubwordSplitter):
        model = add_to_sentencepiece(splitter.model, list(map(escape, units)))
        splitter = subword_splitter(model, tokenizer.config)
        counts = {splitter.token_for(escape(each)): count for each, count in counts.items()}
    elif tokenizer.config.kind == "bert":
        from seqcore.tokenizers.bert import BertSplitter  # Slow to import.

        definition = json.loads(str(splitter.learnt_rules()))
        counts = {each: counts[each[-1]] for each in add_to_definition(definition, units)}
        splitter = BertSplitter(json.dumps(definition))
    vocabulary = replace(old, tokens=[*old.tokens, *counts], counts=[*old.counts, *counts.values()])
    return replace(tokenizer, splitter=splitter, vocabulary=vocabulary)
