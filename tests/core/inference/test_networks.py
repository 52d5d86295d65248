"""What each kind of trained network does with raw text."""

import math

import numpy as np
import pytest
import torch

import counted
import families
from families import LINES, ROWS
from seqcore.backends.warm_start import copy_parent_weights, copy_word_vectors
from seqcore.base.errors import InputError
from seqcore.metrics.table import metrics_of
from seqcore.tokenizers.special_tokens import BLANK
from seqcore.training.loop import TrainerCallbacks


@pytest.mark.parametrize("how", [{}, {"temperature": 0.7, "top_k": 9, "top_p": 0.9, "seed": 3}])
@pytest.mark.parametrize("kind", ["ngram", "window", "rnn", "gru", "lstm", "transformer"])
def test_generation_goes_on_from_its_state_as_if_it_had_never_stopped(kind, how):
    lines = [" ".join(LINES)]
    if kind == "ngram":
        model = counted.language_model(lines, order=2, smoothing="mle")
    else:
        model = families.build("lm", kind, rows=[lines])
        model.model.output_bias.data[2] = -99  # So that the line goes on.
    first, state = model.generate("red cats", max_tokens=4, return_state=True, **how)
    whole = model.generate("red cats", max_tokens=9, **how)
    assert [len(first.split()), len(whole.split())] == [6, 11]
    assert [model.generate(state=state, max_tokens=5, **how) for _ in range(2)] == [whole] * 2
    more = model.generate("we", state=state, max_tokens=1)
    assert more == model.generate(f"{first} we", max_tokens=1)


def test_a_model_of_running_text_reads_and_writes_across_lines():
    model = families.build("lm", "gru", tokens="char", is_running_text=True)
    families.train(model, steps=200, sequence_length=32, batch_tokens=96)
    text, state = model.generate("red c", return_state=True)
    assert [text, model.generate(state=state)] == LINES[:2]
    together, apart = (model.score(LINES, separately=each) for each in (False, True))
    assert together.log_probs[0] == pytest.approx(apart.log_probs[0], abs=1e-4)
    assert together.log_probs[1:].sum() > apart.log_probs[1:].sum() + 1
    assert together.bits_per_character == pytest.approx(math.log2(together.perplexity))
    _, state = model.generate("red", max_tokens=1, return_state=True)
    assert model.generate("cats", state=state) == LINES[0]


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_a_long_lines_score_is_the_sum_of_its_tokens_predictions(kind):
    model, words = families.build("lm", kind), " ".join(LINES).split() * 16
    places = [255, 256, 271]  # Scoring reads 256 tokens at a time.
    prefixes = [" ".join(words[:n]) for n in places]
    ids = model.tokenizer.encode(model._words([" ".join(words)]))
    each = model._log_probs(ids, np.zeros(1), True)
    for place, best in zip(places, model.predict(prefixes, top=99), strict=True):
        [expected] = (p.probability for p in best if p.token == words[place])
        assert each[place] == pytest.approx(math.log(expected), rel=1e-4)
    scores = model.score(["", "red  cats"])
    assert scores.bits_per_character == pytest.approx(-scores.log_probs.sum() / math.log(2) / 10)
    assert model.score([]).total["tokens"] == 0


@pytest.mark.parametrize("kind", ["window", "gru", "transformer"])
def test_a_label_decides_what_is_written(kind):
    rows = [LINES, list("abcd")]
    model = families.train(families.build("lm", kind, rows=rows), rows)
    assert [model.generate(label=label) for label in "abcd"] == LINES
    assert model.predict([""], label="c")[0][0].token == "we"
    assert (
        model.score(LINES[:1], label="a").perplexity < model.score(LINES[:1], label="b").perplexity
    )
    for label in (None, "e"):
        with pytest.raises(InputError, match="use one of a, b, c, d"):
            model.generate(label=label)


def test_a_pairs_label_may_depend_on_which_text_comes_first():
    rows = [["a", "b", "a", "b"], ["b", "a", "a", "b"], ["less", "more", "same", "same"]]
    model = families.train(families.build("classify", "bert", rows=rows), rows, steps=150)
    assert model.predict(list(zip(*rows[:2], strict=True))) == rows[2]
    assert sum(each.probability for each in model.rank([("a", "")])[0]) == pytest.approx(1)
    assert model.features([("a", "b c")])[0].tokens == [
        "<bos>",
        "a",
        "<eos>",
        "b",
        "<unk>",
        "<eos>",
    ]
    with pytest.raises(InputError, match="trained on pairs"):
        model.predict(["a"])


def test_each_word_gets_one_tag_however_many_tokens_it_has_and_however_long_its_line():
    model = families.train(families.build("tag", "gru", tokens="char"), steps=120)
    assert list(map(" ".join, model.predict(LINES))) == ROWS["tag"][1]
    lines = ["", " ".join(LINES * 9), "\u200b Ω " + "x" * 99]
    assert list(map(len, model.predict(lines))) == [0, 153, 3]
    assert model.predict([]) == []


@pytest.mark.parametrize("tokens", ["space", "word", "char"])
def test_a_blank_is_one_token_and_the_rest_stays_as_it_was_typed(tokens):
    model = families.build("mlm", "lstm", tokens=tokens)
    ids = model._with_blanks(["we <mask> now"]).values
    assert model.tokenizer.decode([np.where(ids < 0, 3, ids)]) == ["we <unk> now"]
    long, none, two = model.fill(["we " * 99 + "___", "", "Ω\t[MASK]  x <Mask>"], top=3)
    assert [len(each.blanks) for each in (long, none, two)] == [1, 0, 2]
    assert two.text == "Ω\t{}  x {}".format(*(best[0].token for best in two.blanks))
    with pytest.raises(InputError, match="both sides"):
        model.generate("we")


@pytest.mark.parametrize("kind", ["gru", "transformer"])
def test_attention_is_a_distribution_over_the_source_for_each_output_token(kind):
    model = families.train(families.build("translate", kind, max_length=6))
    short, empty, cut = (
        each[0] for each in model.n_best([LINES[0], "", " ".join(LINES)], 1, attention=True)
    )
    assert short.alignment.source == [*LINES[0].split(), "<eos>"]
    assert short.alignment.output == [*short.text.split(), "<eos>"]
    assert (short.alignment.weights.shape, empty.alignment) == ((5, 5), None)
    assert [each for each in cut.alignment.source if each != "<eos>"] == " ".join(LINES).split()
    assert cut.alignment.weights.sum(1) == pytest.approx(1)
    assert model.translate(LINES, exact=True, max_tokens=8) == ROWS["translate"][1]


def test_fixed_length_makes_every_row_as_wide_and_every_batch_as_tall():
    model = families.build("translate", "gru", max_length=4)
    task = families.trainer(
        model, fixed_length=True, too_long="truncate", batch_tokens=10
    ).objective
    updates = task.updates(families.trainer(model).progress.position)
    shapes = {b.source.layout.indices.shape for _ in range(4) for b in next(updates).batches}
    assert shapes == {(2, 5)}


@pytest.mark.parametrize("case", families.cases("translate", "lm", "mlm"))
def test_a_classifier_takes_over_any_encoder_whole(case, tmp_path):
    parent = families.train(families.build(*case), steps=1)
    rows = [[" ".join(row) for row in zip(*ROWS[case[0]], strict=True)], ROWS["classify"][1]]
    child = families.build(
        "classify", case[1], vars(parent.settings.network) | {"kind": case[1]}, rows
    )
    copy_parent_weights(child, families.save(parent, tmp_path))
    ours, theirs = child.model.state_dict(), parent.model.state_dict()
    own = {"segment_table", "label_layer.weight", "label_layer.bias"}
    assert all(torch.equal(value, theirs[name]) for name, value in ours.items() if name not in own)


def test_fine_tuning_keeps_what_was_learnt_of_each_label_that_stays(tmp_path):
    parent = families.train(families.build("classify", "gru"))
    child = families.build("classify", "gru", rows=[LINES, ["pet", "aaa", "aaa", "wild"]])
    copy_parent_weights(child, families.save(parent, tmp_path))
    assert child.predict([LINES[0], LINES[3]]) == ["pet", "wild"]


@pytest.fixture(scope="module")
def vectors():
    return families.train(families.build("embed", "word2vec"), steps=30)


def test_gensim_loads_the_export_and_finds_the_same_neighbours(vectors, tmp_path):
    from gensim.models import KeyedVectors

    vectors.export_word2vec(tmp_path / "vectors.txt.gz")
    theirs = KeyedVectors.load_word2vec_format(str(tmp_path / "vectors.txt.gz"))
    assert theirs.index_to_key == vectors.tokens
    assert np.array_equal(theirs.vectors, vectors.vectors)
    for words, minus in ((["cats"], []), (["cats", "big"], ["red"])):
        ours = {each.token: each.similarity for each in vectors.neighbours(*words, minus=minus)}
        assert ours == pytest.approx(dict(theirs.most_similar(words, minus)), abs=1e-5)
    with pytest.raises(InputError, match="Did you mean 'cats'"):
        vectors.neighbours("catz")


@pytest.mark.parametrize("case", [("translate", "transformer"), ("lm", "lstm"), ("tag", "bert")])
def test_vectors_start_the_embeddings_of_the_words_that_they_have(case, vectors):
    model = families.build(*case)
    assert copy_word_vectors(model, vectors) == len(vectors.tokens)
    row = model.model.tokens.table[model.tokenizer.vocabulary.tokens.index("fish")].detach()
    assert torch.cosine_similarity(row, torch.tensor(vectors.vector("fish")), 0) == pytest.approx(1)


def test_a_blank_is_one_token_in_pieces_for_another_script():
    model = families.build("mlm", "gru", rows=[["кот спит дома", "пёс ест дома"] * 9], tokens="bpe")
    [cat], [home] = (model._encode([word]).to_lists() for word in ("кот", "дома"))
    found = model._with_blanks(["<mask> дома", "", "кот <mask> <mask> дома"]).to_lists()
    assert found == [[BLANK, *home], [], [*cat, BLANK, BLANK, *home]]


def test_every_masked_family_is_asked_for_the_same_tokens():
    lines, found = [" . ".join(LINES)] * 9, []
    for kind in ("bert", "gru"):
        model = families.build("mlm", kind, rows=[lines], is_running_text=kind == "bert")
        model.model.output_weight.data.zero_()  # Both now guess by frequency alone.
        model.model.output_bias.data.copy_(torch.arange(len(model.model.output_bias)))
        found.append(model.measure([lines]))
    assert found[0]["log_prob"] == pytest.approx(found[1]["log_prob"])
    assert (found[0]["pairs"] > 20, "pairs" in found[1]) == (True, False)


def test_a_classifiers_loss_is_that_of_its_probabilities_and_no_text_gets_no_label():
    model, wanted = families.build("classify", "gru"), ["pet", "wild", "unheard of", "pet"]
    given = [{each.label: each.probability for each in own} for own in model.rank(LINES)]
    losses = [-np.log(own[x]) for own, x in zip(given, wanted, strict=True) if x in own]
    assert metrics_of(model.measure([LINES, wanted]))["loss"] == pytest.approx(np.mean(losses))
    assert list(map(bool, model.predict(["", "we", " "]))) == [False, True, False]


def test_the_loss_settles_a_tie_between_checkpoints():
    model, rows = families.build("tag", "gru"), families.ROWS["tag"]
    hooks = TrainerCallbacks(validate=lambda _: metrics_of(model.measure(rows)))
    how = {"steps": 80, "checkpoint_every": 20, "learning_rate": 0.01, "best_by": "accuracy"}
    (trainer := families.trainer(model, hooks=hooks, **how)).run()
    accuracies = [each.get("valid.checkpoint.accuracy") for _, each in trainer.progress.history]
    assert (accuracies.count(1) > 1, trainer.progress.best_step) == (True, 80)


def test_a_wrong_method_or_type_names_what_would_work():
    classifier, writer = families.build("classify", "gru"), families.build("lm", "gru")
    with pytest.raises(AttributeError, match=r"a classifier, .* It has: predict, rank, features"):
        classifier.generate()
    with pytest.raises(AttributeError, match="a classifier, which has no `in_direction`"):
        classifier.in_direction("en", "de")
    for call in (classifier.predict, writer.score, families.build("tag", "gru").predict):
        with pytest.raises(TypeError, match="entry 1 is None"):
            call(["we", None])
    with pytest.raises(TypeError, match="one str"):
        writer.generate(["we"])


@pytest.mark.parametrize(("task", "kind"), [("translate", "transformer"), ("classify", "bert")])
def test_a_family_ignores_the_keys_that_it_has_no_use_for(task, kind):
    found = families.build(task, kind, {"one_hot": True, "bidirectional": False})
    assert found.settings == families.build(task, kind).settings


@pytest.mark.parametrize("kind", ["rnn", "gru", "window"])
def test_one_hot_input_learns_about_as_fast_as_embeddings(kind):
    def perplexity(one_hot):
        model = families.build("lm", kind, {"one_hot": one_hot, "layers": 1}, tokens="char")
        return families.train(model, steps=40, learning_rate=0.005).score(LINES).perplexity

    assert perplexity(True) < 1.3 * perplexity(False)
