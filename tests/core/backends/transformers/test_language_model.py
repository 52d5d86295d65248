"""Published causal models as language models, against Transformers."""

import pytest

import families
import fine_tuning
from plain_transformers import assert_language_model_agrees
from published import CAUSAL
from seqcore import load_model

LINES = ["The cat sees a dog.", "!", "", "Un chat ω, 中文."]


@pytest.mark.parametrize("kind", CAUSAL)
def test_scores_predictions_and_greedy_text_equal_transformers(published, kind):
    assert_language_model_agrees(load_model(published(kind)), published(kind), LINES, "The cat")


def test_generation_goes_on_from_a_state_and_samples_by_its_seed(published):
    model = load_model(published("llama"))
    _, state = model.generate("The cat", max_tokens=3, seed=2, return_state=True)
    whole = model.generate("The cat", max_tokens=6, seed=2)
    assert model.generate(state=state, max_tokens=3, seed=2) == whole
    assert model.generate("The cat", max_tokens=6, seed=3) != whole
    assert model.generate("The cat", max_tokens=4, beam=3).startswith("The cat")


def test_a_line_longer_than_the_positions_is_scored_and_continued(published):
    model, line = load_model(published("gpt2")), "The cat sees a dog. " * 60
    scores = model.score([line, "A dog."])
    assert scores.tokens[0] > 160
    assert scores.log_probs[1] == pytest.approx(model.score(["A dog."]).log_probs[0], rel=1e-5)
    assert len(model.generate(line, max_tokens=3)) > len(line.strip())


def test_training_minimises_the_loss_that_scoring_reports(published, tmp_path):
    rows = [["The cat sees a dog!", "A dog."]]  # "!" has the id that seqmill's own <pad> has.
    model = fine_tuning.start(published("gpt2"), tmp_path, "lm", rows, dropout=0.0)
    trainer = families.trainer(model, rows)
    [batch] = next(trainer.objective.updates(trainer.progress.position)).batches
    loss = trainer.objective.losses(batch)["loss"].item()
    assert loss == pytest.approx(-model.score(rows[0]).log_probs.sum(), rel=1e-5)


@pytest.mark.parametrize("kind", ["t5", "llama", "mbart", "xlm-roberta", "bert"])
def test_text_that_is_spelled_like_a_special_token_stays_text(published, kind):
    languages = {"source_language": "en", "target_language": "fr"} if kind != "bert" else {}
    model = load_model(published(kind), **languages)
    line = "a </s> <|im_end|><|im_start|>b <|endoftext|> de_DE [SEP] <mask> <extra_id_0>"
    for side, tokenizer in enumerate(model.processor.tokenizers):
        control = set(tokenizer.special.control) - ({tokenizer.special.unk} - {0})
        assert not control & set(model._encode([line], side).values.tolist())
