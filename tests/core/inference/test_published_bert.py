from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, BertForPreTraining

from published import write_bert
from seqcore.inference.published_bert import convert_bert
from seqcore.loading import load_model

ROWS = [
    "The cats sat, unbelievable!",
    ("Café 中文 zebra.", "The dogs sat."),
    "the " * 30,
    "It's a well-known naïve 3.14 (e.g. “quoted”) – ΟΔΟΣ 🙂 \u0301",
]


def compare(source, folder):
    convert_bert(source, folder)
    ours, tokenizer = load_model(folder), AutoTokenizer.from_pretrained(source)
    theirs = BertForPreTraining.from_pretrained(source).eval().requires_grad_(False)
    for row, found in zip(ROWS, ours.features(ROWS), strict=True):
        inputs = tokenizer(*[row] if isinstance(row, str) else row, return_tensors="pt")
        states = theirs.bert(**inputs).last_hidden_state[0]
        np.testing.assert_allclose(found.vectors, states, atol=1e-4, rtol=0)
        [batch] = ours._batches(ours._examples([row])[0])
        logits = ours.model.next_sentence_logits(
            ours.model(batch.tokens, batch.segments), batch.tokens
        )
        torch.testing.assert_close(
            logits, theirs(**inputs).seq_relationship_logits, atol=1e-4, rtol=0
        )

    [[best]] = ours.fill(["The [MASK] sat."], top=1)[0].blanks
    logits = theirs(**tokenizer("The [MASK] sat.", return_tensors="pt")).prediction_logits[0, 2]
    logits[tokenizer.mask_token_id] = -torch.inf  # It is in none of our vocabularies.
    expected = logits.softmax(0)[tokenizer.convert_tokens_to_ids(best.token)]
    assert best.probability == pytest.approx(expected.item(), rel=1e-3)
    return ours


@pytest.mark.parametrize("has_json", [False, True])
def test_states_and_both_heads_equal_transformers(tmp_path, has_json):
    source = write_bert(tmp_path / "source")
    if has_json:
        AutoTokenizer.from_pretrained(source).save_pretrained(source)
        (source / "vocab.txt").unlink(missing_ok=True)
    (tmp_path / "ours").mkdir()
    ours = compare(source, tmp_path / "ours")
    assert ours.features(["cat [SEP]"])[0].tokens == ["<bos>", "cat", "[", "sep", "]", "<eos>"]


@pytest.mark.parametrize(("key", "value"), [("hidden_act", "relu"), ("layer_norm_eps", 1e-5)])
def test_a_setting_that_would_change_the_outputs_is_refused_by_name(tmp_path, key, value):
    with pytest.raises(ValueError, match=f"its {key} is"):
        convert_bert(write_bert(tmp_path / "source", **{key: value}), tmp_path)


@pytest.mark.slow
def test_bert_base_uncased_equals_transformers(tmp_path):
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(
        found := try_to_load_from_cache("google-bert/bert-base-uncased", "model.safetensors"), str
    ):
        pytest.skip("needs google-bert/bert-base-uncased in Hugging Face's cache")
    ours = compare(Path(found).parent, tmp_path)
    assert (
        ours.fill(["The capital of France is <mask>."])[0].text == "The capital of France is paris."
    )
