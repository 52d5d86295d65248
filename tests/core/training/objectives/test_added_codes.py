"""Codes that training adds to plain pairs, on a made-up language whose alignment is known."""

import re

import numpy as np
import pytest

from seqcore.text.codes.slots import (
    CLOSING_SLOTS,
    OPENING_SLOTS,
    PLACEHOLDER_SLOTS,
    SLOTS,
    with_tags_before_spaces,
)
from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.code_slots import SlotTokenizer, with_slots
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.tokenizers.learning import count_tokens, learn_tokenizer
from seqcore.tokenizers.wordwise import load_wordwise
from seqcore.training.batching import Shard
from seqcore.training.objectives.added_codes import CodeAdder

WORDS = [a + b + c for a in "bdfgk" for b in "aeiou" for c in ("l", "nt", "rst")]


def pairs(count):
    """The target has the source's words in capitals and in reverse."""
    random = np.random.default_rng(0)
    rows = [random.permutation(WORDS)[: random.integers(1, 9)] for _ in range(count)]
    return [" ".join(x) + "." for x in rows], [" ".join(x[::-1]).upper() + "." for x in rows]


def slot_tokenizer(folder, **keys):
    config, words = TokenizerConfig(**keys), Words.split(text_array(np.ravel(pairs(500)).tolist()))
    splittings = config.splittings(("en",))
    learn_tokenizer(config, count_tokens(words, splittings[0])).save(folder)
    [tokenizer] = load_wordwise([folder], config, splittings)
    has_bytes = "<0x02>" in tokenizer.vocabulary.tokens or "##<0x02>" in tokenizer.vocabulary.tokens
    assert bool(SlotTokenizer.of(tokenizer)) == has_bytes
    return SlotTokenizer.of(tokenizer if has_bytes else with_slots(tokenizer))


def added(slots, max_length=200, rate=1.0, first=None):
    texts = pairs(2000)
    sides = [slots.encode(Words.split(text_array(side))) for side in texts]
    adder = CodeAdder.of([slots.for_training()] * 2, [Shard(2000, lambda: sides)], rate, max_length)
    batch = [slots.encode(Words.split(text_array([first or x[0], *x[1:60]]))) for x in texts]
    return batch, adder.add(*batch, np.random.default_rng(1))


def between(text, opening):
    closing = CLOSING_SLOTS[OPENING_SLOTS.index(opening)]
    inside = re.findall(f"{opening}(.*?){closing}", text.lower())
    return sorted(sorted(re.findall(f"[a-z]+|[{PLACEHOLDER_SLOTS}]", each)) for each in inside)


@pytest.mark.parametrize(
    "keys",
    [
        {"size": 400},
        {"size": 80},
        {"kind": "unigram", "size": 400},
        {"kind": "wordpiece", "size": 400},
    ]
    + [{"kind": kind} for kind in ("word", "moses", "char")],
    ids=str,
)
def test_codes_stand_on_words_that_translate_each_other(tmp_path, keys):
    slots = slot_tokenizer(tmp_path, **keys)
    sources, targets = (slots.decode(side.to_lists()) for side in added(slots)[1])
    assert set("".join(sources)) >= set(SLOTS)
    for source, target in zip(sources, targets, strict=True):
        found = (sorted(re.findall(f"[a-z]+|[{SLOTS}]", x.lower())) for x in (source, target))
        assert next(found) == next(found)
        for opening in (each for each in OPENING_SLOTS if source.count(each) == 1):
            assert between(source, opening) == between(target, opening)


def test_added_codes_have_the_ids_that_real_ones_get(tmp_path):
    slots = slot_tokenizer(tmp_path, size=400)
    for side in added(slots)[1]:
        texts = list(map(with_tags_before_spaces, slots.decode(side.to_lists())))
        assert slots.encode(Words.split(text_array(texts))).to_lists() == side.to_lists()


def test_the_rate_holds_and_long_rows_and_those_with_real_codes_stay(tmp_path):
    slots = slot_tokenizer(tmp_path, size=400)

    def changed(**how):
        before, after = (sides[0].to_lists() for sides in added(slots, **how))
        return [row for row, old in zip(after, before, strict=True) if row != old], after

    assert 5 < len(changed(rate=0.25)[0]) < 25
    assert len(changed()[0]) > 55
    assert max(map(len, changed(max_length=9)[0])) == 9
    real = f"bal {SLOTS[0]} dent."
    assert slots.decode(changed(first=real)[1][:1]) == [real]
