import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.tokenizers.growth import count_unspelled, grown, least_count, spells_everything
from seqcore.tokenizers.learning import count_tokens, learn_tokenizer
from seqcore.tokenizers.special_tokens import UNK
from seqcore.tokenizers.wordwise import WordwiseTokenizer, load_wordwise

OLD = ["a cab", "bad cab a", "dab a"]
LINES = st.lists(st.text("abcжω▁ ", max_size=12).map(lambda x: " ".join(x.split())), min_size=1)


def words(lines):
    return Words.split(text_array(lines))


def learn(kind, size=20):
    [splitting] = (config := TokenizerConfig(kind=kind, size=size)).splittings(("en",))
    learnt = learn_tokenizer(config, count_tokens(words(OLD), splitting))
    splitter = learnt.splitter if config.learns_pieces else splitting.splitter()
    return WordwiseTokenizer(config, splitter, learnt.vocabulary)


@pytest.mark.parametrize("kind", ["space", "char", "bpe", "unigram", "wordpiece"])
@given(lines=LINES)
def test_a_grown_tokenizer_spells_the_new_text_and_keeps_the_old_ids(kind, tmp_path_factory, lines):
    old = learn(kind)
    unspelled, total = count_unspelled(old, words(lines))
    units = " ".join(lines).split() if kind == "space" else "".join(lines)
    if kind != "char":
        units = [each for each in units if each != " "]
    known = " ".join(OLD).split() if kind == "space" else " ".join(OLD)
    assert (sum(unspelled["count"].to_pylist()), total) == (
        sum(each not in known for each in units),
        len(units),
    )
    grown(old, unspelled).save(folder := tmp_path_factory.mktemp("grown"))
    [new] = load_wordwise([folder], old.config, old.config.splittings(("en",)))
    ids = new.encode(words(lines))
    assert UNK not in ids.values
    assert new.decode(ids.to_lists()) == lines
    assert new.encode(words(OLD)).to_lists() == old.encode(words(OLD)).to_lists()


def test_only_byte_pieces_spell_everything():
    assert spells_everything(learn("bpe", 300))
    assert not spells_everything(learn("bpe"))
    assert not spells_everything(learn("space"))


def test_a_full_vocabulary_takes_only_words_more_frequent_than_its_rarest():
    assert (least_count(learn("space", 6)), least_count(learn("space", 20))) == (3, 1)
