import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.text.columns import Words, text_array
from seqcore.tokenizers import learning, subwords
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.tokenizers.learning import Shortlist, learn_tokenizer, left_out
from seqcore.tokenizers.vocabulary import count_table, ranked
from seqcore.tokenizers.word_sample import scaled_down


def table(counts):
    return count_table(text_array(list(counts)), np.array(list(counts.values())))


def through_a_tree(shortlist, counts):
    parts = [table(dict(list(counts.items())[first::4])) for first in range(4)]
    return shortlist.merge([shortlist.merge(parts[:3]), shortlist.merge(parts[3:])])


COUNTS = st.dictionaries(st.text("abé", min_size=1, max_size=6), st.integers(1, 4), max_size=25)


@given(counts=COUNTS, min_freq=st.integers(1, 2), most=st.none() | st.integers(1, 9))
def test_a_tree_of_shortlists_finds_the_most_frequent_tokens(counts, min_freq, most):
    words = [word for word in counts if word != "a" and counts[word] >= min_freq]
    words.sort(key=lambda word: (-counts[word], word))
    expected = [(word, counts[word]) for word in ["a", *words[:most]] if word in counts]
    merged = through_a_tree(Shortlist(("a",), min_freq, most), counts)
    assert [(row["token"], row["count"]) for row in merged.to_pylist()][:-1] == expected
    assert left_out(merged) == sum(counts.values()) - sum(count for _, count in expected)


@given(counts=COUNTS, chars=st.integers(1, 60))
def test_a_tree_of_samples_draws_what_one_pass_would(counts, chars):
    shortlist = Shortlist((), sample_chars=chars)
    merged = through_a_tree(shortlist, counts)
    assert merged == shortlist.merge([table(counts)])
    lengths = [len(word) + 1 for word in merged["token"].to_pylist()[:-1]]
    assert sum(lengths[:-1]) < chars
    assert sum(lengths) >= chars or len(lengths) == len(counts)


def test_a_language_without_spaces_keeps_its_share_of_the_pieces(monkeypatch):
    monkeypatch.setattr(learning, "_MAX_TRAINING_CHARS", 3000)
    rng, phrases = random.Random(0), ["今日", "東京", "天気", "電車", "学校", "時間"]
    lines = {"".join(rng.choices(phrases, k=8)): 1 for _ in range(3000)}
    words = {"".join(rng.choices("abcdefgh", k=6)): 5 for _ in range(1000)}
    learnt = learn_tokenizer(TokenizerConfig(size=70), table(words | lines))
    assert set(phrases) < set(learnt.vocabulary.tokens)


def test_rare_words_keep_their_share_of_counts_that_are_scaled_down():
    counts = {"often": 10_000} | {f"{number:05}": 1 for number in range(10_000)}
    often, *rare = scaled_down(table(counts), max_bytes=18_000)["count"].to_pylist()
    assert (often, sum(rare)) == (1000, pytest.approx(1000, rel=0.1))


def test_unigram_pieces_of_a_huge_corpus_are_those_of_a_small_one_like_it(monkeypatch):
    small = {"walking": 30, "talking": 20, "walked": 10, "talks": 5}
    huge = {word: count * 10**4 for word, count in small.items()}
    expected = learn_tokenizer(config := TokenizerConfig(kind="unigram"), table(small))
    size = sum((len(word) + 4) * count for word, count in small.items())
    monkeypatch.setattr(subwords, "_MAX_UNIGRAM_BYTES", size)
    learnt = learn_tokenizer(config, table(huge))
    assert learnt.splitter.model == expected.splitter.model
    assert sum(learnt.vocabulary.counts) >= sum(huge.values())


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_the_same_ids_with_another_split_have_another_mapping_digest(kind):
    def learn(counts):
        return learn_tokenizer(TokenizerConfig(kind=kind, size=12), table(counts))

    first = learn({"ab": 90, "bc": 50, "aab": 9, "cab": 9, "bbc": 5, "cbc": 5})
    second = learn({"ab": 50, "bc": 90, "aab": 5, "cab": 5, "bbc": 9, "cbc": 9})
    second = replace(second, vocabulary=first.vocabulary)
    word = Words.split(text_array(["cabc"]))
    assert first.tokenize(word).text() != second.tokenize(word).text()
    assert first.mapping_digest() != second.mapping_digest()


TOKEN = st.builds(str.__add__, st.sampled_from(["", "a" * 7]), st.text("a\0é😀", max_size=3))


@given(st.dictionaries(TOKEN, st.integers(0, 2)))
def test_tokens_are_ranked_by_count_and_then_by_code_point(counts):
    once = ranked(count_table(text_array(list(counts)), np.array(list(counts.values()))))
    assert once["token"].to_pylist() == sorted(counts, key=lambda each: (-counts[each], each))
    assert ranked(once) == once
