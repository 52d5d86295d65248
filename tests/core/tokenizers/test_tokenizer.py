from dataclasses import replace

import numpy as np
import pytest
import sentencepiece
from hypothesis import assume, given
from hypothesis import strategies as st

import oracle
from seqcore.base.errors import ConfigError, InputError
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import text_array
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.tokenizers.learning import count_tokens, learn_tokenizer
from seqcore.tokenizers.special_tokens import UNK
from seqcore.tokenizers.vocabulary import sum_counts
from seqcore.tokenizers.wordwise import load_wordwise
from seqcore.training.objectives.subword_dropout import split_at_random
from seqmill.workflows.demo import generate_corpus

PLAIN, SUBWORD = ["word", "space", "char"], ["bpe", "unigram", "wordpiece"]
CORPUS = [oracle.clean(line) for line in generate_corpus(300).split("\n")]


def words(lines):
    return clean(text_array(lines), CleanConfig())


def learn(*shards, language="en", **settings):
    config = TokenizerConfig(**settings)
    [splitting] = config.splittings((language,))
    counts = [count_tokens(words(shard), splitting) for shard in shards]
    learnt = learn_tokenizer(config, sum_counts(counts))
    return learnt if config.learns_pieces else replace(learnt, splitter=splitting.splitter())


def load(folder, config):
    return load_wordwise([folder], config, config.splittings(("en",)))[0]


@given(
    shards=st.lists(st.lists(st.text("ab1٣é𝒳,.!? ", max_size=12)), min_size=1, max_size=4),
    kind=st.sampled_from(PLAIN),
    min_freq=st.integers(1, 2),
    size=st.none() | st.integers(5, 9),
)
def test_tokens_vocabulary_and_ids_match_the_oracle_on_any_shards(shards, kind, min_freq, size):
    lines = [line for shard in shards for line in shard]
    rows = [oracle.tokens(oracle.clean(line), kind) for line in lines]
    ranked = oracle.ranked(rows, min_freq, size and size - 4)
    assume(ranked)
    tokenizer = learn(*shards, kind=kind, min_freq=min_freq, size=size)
    vocabulary = tokenizer.vocabulary

    assert tokenizer.tokenize(words(lines)).to_lists().to_pylist() == rows
    assert vocabulary.tokens[:4] == oracle.SPECIALS
    assert list(zip(vocabulary.tokens, vocabulary.counts, strict=True))[4:] == ranked
    assert sum(vocabulary.counts) == sum(map(len, rows))
    ids = {token: index for index, (token, _) in enumerate(ranked, start=4)}
    expected = [[ids.get(token, UNK) for token in row] for row in rows]
    assert tokenizer.encode(words(lines)).to_lists() == expected


def test_word_tokens_split_at_marks_but_not_in_numbers_and_join_again():
    line = "Well, 1,000 or 3.14 in 1999. Really?!"
    tokenizer = learn([line], kind="word")
    [tokens] = tokenizer.tokenize(words([line])).to_lists().to_pylist()
    assert tokens == ["Well", ",", "1,000", "or", "3.14", "in", "1999", ".", "Really", "?", "!"]
    assert tokenizer.decode(tokenizer.encode(words([line])).to_lists()) == [line]


@pytest.fixture(scope="module", params=SUBWORD)
def subword(request):
    odd = ["<unk> a▁b ▅ <0x41> <eos> ﬁ ① ### a## ##a"] * 30
    return learn(CORPUS + odd, kind=request.param, size=500)


@given(st.lists(st.text() | st.text("▁▅<>0x41unk aﬁ①#"), max_size=5))
def test_subwords_restore_any_cleaned_text_exactly(subword, lines):
    ids = subword.encode(words(lines)).to_lists()
    assert all(index > UNK for row in ids for index in row)
    assert subword.decode(ids) == words(lines).text().to_pylist()


@pytest.mark.parametrize("kind", SUBWORD)
def test_subword_vocabulary_is_ranked_by_true_counts_within_its_size(kind):
    tokenizer = learn(CORPUS, kind=kind, size=450)
    rows = tokenizer.tokenize(words(CORPUS)).to_lists().to_pylist()
    entries = list(zip(tokenizer.vocabulary.tokens, tokenizer.vocabulary.counts, strict=True))
    assert [entry for entry in entries if entry[1]] == oracle.ranked(rows)
    assert len(entries) <= 450


def test_bpe_by_distinct_word_equals_sentencepiece_by_line():
    tokenizer = learn(CORPUS, kind="bpe", size=450)
    by_line = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.splitter.model)
    expected = by_line.encode(CORPUS, out_type=str)
    assert tokenizer.tokenize(words(CORPUS)).to_lists().to_pylist() == expected


@pytest.mark.parametrize("kind", SUBWORD)
@pytest.mark.parametrize(
    ("lines", "size"),
    [(["a"], None), (CORPUS, 120), (["".join(chr(0x4E00 + i) for i in range(900))], 600)],
    ids=["one letter", "no room for bytes", "no room for the alphabet"],
)
def test_subwords_fit_awkward_corpora_and_sizes(kind, lines, size):
    tokenizer = learn(lines, kind=kind, size=size)
    assert len(tokenizer.vocabulary) <= (size or 8000)
    assert tokenizer.decode(tokenizer.encode(words(lines)).to_lists()) == lines


def test_wordpiece_takes_the_longest_piece_first():
    tokenizer = learn(CORPUS, kind="wordpiece", size=450)
    known = set(tokenizer.vocabulary.tokens)
    for word in {word for line in CORPUS[:60] for word in words([line]).dictionary.to_pylist()}:
        expected, rest = [], word
        while rest:
            prefix = "##" * bool(expected)
            size = next((n for n in range(len(rest), 0, -1) if prefix + rest[:n] in known), 0)
            expected.append(prefix + rest[:size] if size else "▁")
            rest = rest[size:]
        assert tokenizer.tokenize(words([word])).to_lists().to_pylist() == [expected]


def test_a_size_below_the_alphabet_is_refused():
    with pytest.raises(ConfigError, match=r"tokenizer\.size is 10"):
        learn(CORPUS, kind="bpe", size=10)


def test_a_line_end_spelled_in_bytes_cannot_reach_the_output(subword):
    ids = subword.vocabulary.ids(text_array(["a", "<0x0A>", "a"])).tolist()
    assert subword.decode([ids]) == ["a a"]


@pytest.mark.parametrize("kind", PLAIN + SUBWORD)
def test_words_spelled_like_special_tokens_are_ordinary_text(kind):
    line = "old </s> is <eos> now <pad> gone <unk>"
    tokenizer = learn([line], kind=kind)
    [ids] = tokenizer.encode(words([line])).to_lists()
    assert min(ids) > UNK
    assert tokenizer.decode([ids]) == [line]


@pytest.mark.parametrize("kind", PLAIN + SUBWORD)
def test_reserved_words_and_the_unknown_word_stay_whole(kind, tmp_path):
    line = "<to.de> a <unk> b <to.de>"
    learnt = learn([line], kind=kind, reserved=("<mask>", "<to.de>"), unknown="<unk>")
    learnt.save(tmp_path)
    tokenizer = load(tmp_path, learnt.config)
    [ids] = tokenizer.encode(words([line])).to_lists()
    assert tokenizer.vocabulary.tokens[4:6] == ["<mask>", "<to.de>"]
    assert tokenizer.vocabulary.counts[3:6] == [1, 0, 2]
    assert (ids[0], ids[-1], ids.count(UNK)) == (5, 5, 1)
    assert tokenizer.decode([ids]) == [line]


def test_a_vocabulary_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "vocabulary.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="format version 99"):
        load(tmp_path, TokenizerConfig(kind="word"))


@pytest.mark.parametrize("kind", SUBWORD)
def test_pieces_that_fall_apart_still_spell_the_same_text(kind):
    tokenizer = learn(CORPUS, kind=kind, size=420, reserved=("<2de>",))
    lines = [*CORPUS[:50], "<2de> Ω the cat"]
    whole = tokenizer.encode(words(lines))
    split = split_at_random(whole, tokenizer.halves(), 0.5, np.random.default_rng(0))
    assert len(split.values) > 1.1 * len(whole.values)
    assert tokenizer.decode(split.to_lists()) == lines
