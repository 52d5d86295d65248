"""Published encoders, against Transformers on ids, states and each head's output."""

import pytest
import torch
import transformers
from transformers import AutoTokenizer

import families
import fine_tuning
from plain_transformers import assert_encoder_agrees, plain
from published import write_bert
from seqcore import InputError, load_model
from seqcore.backends.export import export_transformers


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "bert-japanese"])
def test_tokens_states_and_blanks_equal_transformers(published, kind):
    assert_encoder_agrees(published(kind))


def test_a_japanese_bert_finds_words_with_mecab(published):
    [found] = load_model(published("bert-japanese")).features(["東京都に住んでいる。"])
    assert found.tokens[1:4] == ["東京", "都", "に"]


def test_do_lower_case_wins_over_the_saved_tokenizer_as_in_transformers(tmp_path):
    source = write_bert(tmp_path / "bert")
    AutoTokenizer.from_pretrained(source).save_pretrained(source)
    settings = source / "tokenizer_config.json"
    settings.write_text(settings.read_text().replace('lower_case": true', 'lower_case": false'))
    assert assert_encoder_agrees(source).features(["The cat"])[0].tokens[1] == "[UNK]"


def test_an_encoder_without_a_head_can_only_be_a_parent(tmp_path):
    with pytest.raises(InputError, match=r"no layer that predicts tokens.*model\.from"):
        load_model(write_bert(tmp_path / "bert", with_heads=False))


@pytest.mark.parametrize(("kind", "lora"), [("bert", None), ("xlm-roberta", 4)])
@pytest.mark.parametrize("task", ["classify", "tag"])
def test_a_labeller_learns_and_its_export_gives_the_same_labels(
    published, tmp_path, kind, lora, task
):
    rows = families.ROWS[task]
    model = fine_tuning.start(published(kind), tmp_path, task, rows, lora=lora, dropout=0.0)
    weights = families.trainer(model, rows, steps=80, learning_rate=0.005).run()
    folder = fine_tuning.save(model, weights, tmp_path)
    export_transformers(folder, export := tmp_path / "plain", False)
    expected = rows[1] if task == "classify" else [tags.split() for tags in rows[1]]
    assert load_model(folder).predict(rows[0]) == load_model(export).predict(rows[0]) == expected

    head = "Sequence" if task == "classify" else "Token"
    theirs, tokenizer = plain(getattr(transformers, f"AutoModelFor{head}Classification"), export)
    inputs = tokenizer(rows[0][1].split(), is_split_into_words=True, return_tensors="pt")
    best = theirs(**inputs).logits[0].argmax(-1).tolist()
    if task == "classify":
        assert theirs.config.id2label[best] == expected[1]
    else:
        firsts = (inputs.word_to_tokens(word).start for word in range(len(expected[1])))
        assert [theirs.config.id2label[best[each]] for each in firsts] == expected[1]


def test_a_classifier_with_other_labels_keeps_the_rows_of_those_it_shares(published, tmp_path):
    texts = families.LINES
    first = fine_tuning.start(published("bert"), tmp_path, "classify", [texts, list("bcdd")])
    parent = fine_tuning.save(first, first.model.weights_to_store(), tmp_path)
    second = fine_tuning.start(parent, tmp_path / "second", "classify", [texts, list("abcc")])
    old, new = (each.model.model.classifier.weight for each in (first, second))
    assert torch.equal(new[1:], old[:2])
    assert not torch.equal(new[0], old[0])


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "bert-japanese"])
def test_a_masked_model_learns_a_new_script(published, tmp_path, kind):
    rows = [["the ж cat", "the ж sat"] * 8]
    model = fine_tuning.start(published(kind), tmp_path, "mlm", rows, lora=4, dropout=0.0)
    before = model.measure(rows)
    weights = families.trainer(model, rows, steps=60, learning_rate=0.01, mask_rate=0.3).run()
    tuned = load_model(fine_tuning.save(model, weights, tmp_path))
    assert "ж" in tuned.features(["the ж cat"])[0].tokens
    assert tuned.measure(rows)["log_prob"] > before["log_prob"] / 2
