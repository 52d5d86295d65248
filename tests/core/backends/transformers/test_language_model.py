"""Published causal models as language models, against Transformers."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import families
import fine_tuning
import oracle
from published import CAUSAL
from seqcore import load_model

LINES = ["The cat sees a dog.", "!", "", "Un chat ω, 中文."]


def plain(folder):
    model = AutoModelForCausalLM.from_pretrained(folder, use_kernels=False, dtype=torch.float32)
    return model.eval().requires_grad_(False), AutoTokenizer.from_pretrained(folder)


def assert_equals_transformers(ours, folder, lines=LINES, prefix="The cat"):
    model, tokenizer = plain(folder)
    start, end = tokenizer.bos_token_id, tokenizer.eos_token_id
    rows = [torch.tensor([[start, *tokenizer(line)["input_ids"], end]]) for line in lines]
    expected = [-model(row, labels=row).loss.item() * (row.numel() - 1) for row in rows]
    assert ours.score(lines).log_probs.tolist() == pytest.approx(expected, rel=1e-4)
    assert ours.tokenize(lines[:1]) == [tokenizer.tokenize(lines[0])]

    ids = torch.tensor([[start, *tokenizer(prefix)["input_ids"]]])
    chance, token = model(ids).logits[0, -1].softmax(0).max(0)
    [[best]] = ours.predict([prefix], top=1)
    assert best.token == tokenizer.convert_ids_to_tokens(token.item())
    assert best.probability == pytest.approx(chance.item(), rel=1e-3)
    [output] = model.generate(ids, attention_mask=ids * 0 + 1, max_new_tokens=8, do_sample=False)
    text = tokenizer.decode(output, skip_special_tokens=True).partition("\n")[0]
    assert ours.generate(prefix, max_tokens=8) == oracle.clean(text)


@pytest.mark.parametrize("kind", CAUSAL)
def test_scores_predictions_and_greedy_text_equal_transformers(published, kind):
    assert_equals_transformers(load_model(published(kind)), published(kind))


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
