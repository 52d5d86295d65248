import numpy as np
import pytest

from seqcore.base.errors import InputError
from seqcore.counted.hmm.estimation import count_emissions, count_transitions, estimate
from seqcore.counted.hmm.model import Hmm
from seqcore.counted.hmm.word_classes import class_of
from seqcore.inference.hmm_tagger import HmmTagger
from seqcore.text.cleaning import CleanConfig
from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS, UNK
from seqcore.tokenizers.vocabulary import Vocabulary

KINDS = {
    "NAME": "Ada Bo Cy Dee",
    "NUM": "12 7.5 300 41",
    "ADV": "badly sadly madly oddly",
    "VERB": "singing going eating running",
}
ROWS = [(f"see {word}", f"VERB {tag}") for tag, words in KINDS.items() for word in words.split()]
ROWS += [("the can", "DET NOUN"), ("we can", "PRON AUX")] * 4


def fit(rows):
    words, tags = (Words.split(text_array(side)) for side in zip(*rows, strict=True))
    tokens = [*SPECIAL_TOKENS, *words.dictionary.to_pylist()]
    vocabulary = Vocabulary(tokens, [0] * len(tokens))
    model = estimate(count_emissions(words, tags), count_transitions(tags), vocabulary)
    return HmmTagger(model, vocabulary, CleanConfig())


def test_too_many_tags_are_refused():
    with pytest.raises(InputError, match="The corpus has 2,001 distinct tags"):
        fit([("word", f"TAG{number}") for number in range(2001)])


def test_context_decides_a_known_word_and_shape_an_unknown_one():
    found = fit(ROWS).predict(
        ["we can", "the can", "", "see Zed", "see 99", "see gladly", "see flying"]
    )
    assert [" ".join(tags[1:]) for tags in found] == ["AUX", "NOUN", "", *KINDS]


@pytest.mark.parametrize("rows", [ROWS, ROWS[-8:], ROWS[:1], [("a", "X")]])
def test_each_tags_moves_and_emissions_sum_to_one(rows):
    tagger = fit(rows)
    model, known = tagger.model, list(tagger.vocabulary.tokens[4:])
    seen = model.emissions(known, np.arange(4, 4 + len(known))).sum(axis=0)
    unseen = (model.class_emissions * np.where(model.class_sizes, 0.5, 1)[:, None]).sum(axis=0)
    assert seen + unseen == pytest.approx(1)
    assert model.transitions.sum(axis=1) == pytest.approx(1)
    assert model.transitions.min() > 0 < model.emissions(["?"], np.array([UNK])).min()


def test_a_word_takes_the_narrowest_class_that_was_learnt():
    classes = {"", "a", "ay", "ayl", "C"}
    assert [class_of(word, classes) for word in ("oddly", "dry", "Lily", "7")] == [
        "ayl",
        "ay",
        "C",
        "",
    ]


def test_a_saved_model_scores_as_before(tmp_path):
    tagger = fit(ROWS)
    tagger.model.save(tmp_path / "weights")
    model = Hmm.load(tmp_path / "weights", len(tagger.vocabulary))
    again, lines = HmmTagger(model, tagger.vocabulary, CleanConfig()), ["we see Zed", "can 9"]
    assert again.score(lines).total == tagger.score(lines).total
