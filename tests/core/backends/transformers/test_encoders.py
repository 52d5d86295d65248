"""Published encoders, against Transformers on ids, states and each head's output."""

import numpy as np
import pytest
import torch
import transformers
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer

import families
import fine_tuning
from published import write_bert
from seqcore import InputError, load_model
from seqcore.backends.export import export_transformers

ROWS = [
    "The cats sat, unbelievable!",
    ("Café 中文 zebra.", "The dogs sat."),
    "東京都に住んでいる。",
]


def plain(kind, folder):
    model = kind.from_pretrained(folder, use_kernels=False).eval().requires_grad_(False)
    return model, AutoTokenizer.from_pretrained(folder)


def assert_equals_transformers(folder):
    ours, (encoder, tokenizer) = load_model(folder), plain(AutoModel, folder)
    for row, found in zip(ROWS, ours.features(ROWS), strict=True):
        inputs = tokenizer(*[row] if isinstance(row, str) else row, return_tensors="pt")
        assert found.tokens == tokenizer.convert_ids_to_tokens(inputs["input_ids"][0].tolist())
        np.testing.assert_allclose(found.vectors, encoder(**inputs)[0][0], atol=1e-4, rtol=1e-4)
    [[best]] = ours.fill(["The <mask> sat."], top=1)[0].blanks
    before, after = tokenizer(["The", "sat."], add_special_tokens=False)["input_ids"]
    ids = [tokenizer.cls_token_id, *before, tokenizer.mask_token_id, *after, tokenizer.sep_token_id]
    logits = plain(AutoModelForMaskedLM, folder)[0](torch.tensor([ids])).logits[0, len(before) + 1]
    expected = logits.softmax(0)[tokenizer.convert_tokens_to_ids(best.token)]
    assert best.probability == pytest.approx(expected.item(), rel=1e-3)
    return ours


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "bert-japanese"])
def test_tokens_states_and_blanks_equal_transformers(published, kind):
    assert_equals_transformers(published(kind))


def test_a_japanese_bert_finds_words_with_mecab(published):
    [found] = load_model(published("bert-japanese")).features([ROWS[-1]])
    assert found.tokens[1:4] == ["東京", "都", "に"]


def test_do_lower_case_wins_over_the_saved_tokenizer_as_in_transformers(tmp_path):
    source = write_bert(tmp_path / "bert")
    AutoTokenizer.from_pretrained(source).save_pretrained(source)
    settings = source / "tokenizer_config.json"
    settings.write_text(settings.read_text().replace('lower_case": true', 'lower_case": false'))
    assert assert_equals_transformers(source).features(["The cat"])[0].tokens[1] == "[UNK]"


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
