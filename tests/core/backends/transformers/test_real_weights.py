"""Published models with their real weights, against Transformers."""

import pytest

import seqmill
from plain_transformers import (
    EncoderDecoder,
    Prompted,
    assert_encoder_agrees,
    assert_language_model_agrees,
    assert_translator_agrees,
)
from real_weights import BERT, GPT2, SMOLLM, T5, cached

pytestmark = pytest.mark.slow
SOURCES = ["Two young men are near many bushes.", '"Stop!" she said, at 3:15.', "Hi"]
TARGETS = ["Zwei junge Männer sind bei vielen Büschen.", "„Halt!“, sagte sie um 3:15.", "Hallo"]


@pytest.mark.parametrize("name", [T5, SMOLLM])
def test_a_translator_has_transformers_ids_loss_and_greedy_output(name):
    folder = cached(name)
    oracle = (
        EncoderDecoder(folder, "translate English to German: ")
        if name == T5
        else Prompted(folder, "German")
    )
    model = seqmill.load_model(name, source_language="en", target_language="de")
    assert_translator_agrees(model, oracle, SOURCES, TARGETS)
    assert name != T5 or model.translate(["The house is small."]) == ["Das Haus ist klein."]


def test_gpt2_has_transformers_scores_and_greedy_text():
    folder = cached(GPT2)
    assert_language_model_agrees(seqmill.load_model(GPT2), folder, SOURCES, "The capital of France")


def test_bert_has_transformers_states_and_blanks():
    [filled] = assert_encoder_agrees(cached(BERT)).fill(["The capital of France is <mask>."])
    assert filled.text == "The capital of France is paris."
