"""Published translators with random weights, against Transformers on ids, loss and output."""

import shutil

import pytest
import torch
from transformers import LlamaTokenizer

import families
import fine_tuning
from plain_transformers import ENGLISH_TO_FRENCH, GREEDY, assert_translator_agrees
from published import pairs
from seqcore import InputError, load_model
from seqcore.backends.export import export_ctranslate2, export_transformers
from seqcore.backends.transformers.adoption import as_model_folder
from seqcore.inference.model_folder import read_processor, read_settings
from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.published.library import read_json, update_json

SOURCES, TARGETS = map(list, zip(*pairs(5), ['"A cat" (1)?', "Un chat."], strict=True))
EVERY_KIND = pytest.mark.parametrize("kind", ENGLISH_TO_FRENCH)


def open_en_fr(folder):
    return load_model(folder, source_language="en", target_language="fr")


@EVERY_KIND
def test_ids_loss_and_greedy_output_equal_transformers(published, kind):
    model, oracle = open_en_fr(published(kind)), ENGLISH_TO_FRENCH[kind](published(kind))
    assert_translator_agrees(model, oracle, SOURCES, TARGETS)


@EVERY_KIND
def test_a_step_has_the_gradients_of_transformers_loss(published, kind, tmp_path):
    rows, oracle = [SOURCES, TARGETS], ENGLISH_TO_FRENCH[kind](published(kind))
    model = fine_tuning.start(published(kind), tmp_path, "translate", rows, dropout=0.0)
    objective = families.trainer(model, rows, batch_tokens=999).objective
    update = next(objective.updates(families.trainer(model, rows).progress.position))
    sum(objective.losses(batch)["loss"] for batch in update.batches).backward()
    tokens = 0
    for row in zip(*rows, strict=True):
        asked, reply = oracle.ids(*row)
        is_causal = not oracle.model.config.is_encoder_decoder
        ids, labels = (asked + reply, [-100] * len(asked) + reply) if is_causal else (asked, reply)
        (
            oracle.model(torch.tensor([ids]), labels=torch.tensor([labels])).loss * len(reply)
        ).backward()
        tokens += len(reply)
    assert update.counts["loss"] == tokens
    ours = dict(model.model.model.named_parameters())
    for name, theirs in oracle.model.named_parameters():
        if theirs.grad is not None and not (kind.startswith("marian") and "positions" in name):
            torch.testing.assert_close(ours[name].grad, theirs.grad, rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize(
    ("kind", "lora"),
    [
        *((kind, None) for kind in ("marian", "marian-many", "m2m", "mbart", "gemma2")),
        *((kind, 4) for kind in ("marian", "t5", "nllb", "mbart50", "gpt2", "llama")),
    ],
)
def test_it_learns_new_characters_and_both_exports_agree(published, kind, lora, tmp_path):
    rows = [["The ȼat sees.", "A dog."], ["Le ωhat жжit.", "Un chien."]]
    model = fine_tuning.start(published(kind), tmp_path, "translate", rows, lora=lora, dropout=0.0)
    before = model.likelihoods(*rows)
    weights = families.trainer(model, rows, steps=40, learning_rate=0.01).run()
    unmerged = model.likelihoods(*rows)
    tuned = load_model(folder := fine_tuning.save(model, weights, tmp_path))
    assert tuned.likelihoods(*rows) == [
        pytest.approx(each, rel=1e-3, abs=1e-3) for each in unmerged
    ]
    assert all(
        new["log_prob"] > old["log_prob"] + 3 for old, new in zip(before, unmerged, strict=True)
    )
    target = tuned.processor.tokenizers[1]
    assert target.decode(target.encode(Words.split(text_array(rows[1]))).to_lists()) == rows[1]
    if not lora and kind.startswith("marian"):
        assert tuned.translate(rows[0]) == rows[1]

    export_transformers(folder, tmp_path / "plain", False)
    assert_translator_agrees(tuned, ENGLISH_TO_FRENCH[kind](tmp_path / "plain"), *rows)
    assert load_model(tmp_path / "plain", target_language="fr").settings.languages == ("en", "fr")
    if kind != "gemma2":  # CTranslate2 does not cap its logits.
        export_ctranslate2(folder, tmp_path / "fast", "fp32", False)
        fast = load_model(tmp_path / "fast")
        assert fast.translate(rows[0], **GREEDY) == tuned.translate(rows[0], **GREEDY)
        assert fast.likelihoods(*rows) == [pytest.approx(each, rel=0.01) for each in unmerged]


@pytest.mark.parametrize("kind", ["t5", "nllb", "llama"])
def test_every_search_works_and_scores_its_outputs_as_teacher_forcing_does(published, kind):
    model, options = open_en_fr(published(kind)), {"max_tokens": 6, "length_penalty": 0.0}
    batched = model.n_best(SOURCES, 3, **options)
    for source, ranked in zip(SOURCES, batched, strict=True):
        [alone] = model.n_best([source], 3, **options)
        assert [each.text for each in alone] == [each.text for each in ranked]
        assert [each.score for each in alone] == pytest.approx([x.score for x in ranked], abs=1e-3)
    [[best]] = model.n_best(SOURCES[:1], 1, exact=True, max_tokens=1)
    [[wide]] = model.n_best(SOURCES[:1], 1, beam=600, max_tokens=1, length_penalty=0.0)
    assert best.score == pytest.approx(wide.score, abs=1e-4)
    assert model.ensemble(model).translate(SOURCES, **GREEDY) == model.translate(SOURCES, **GREEDY)
    [text] = model.translate(["The cat sees."], glossary={"cat": "voiture"}, max_tokens=6)
    assert "voiture" in text


@pytest.mark.parametrize("kind", ["marian", "gpt2"])
def test_an_output_ends_where_the_positions_do(published, kind):
    model = open_en_fr(published(kind))
    for beam in (1, 2):
        [text] = model.translate(["The cat sees a dog " * 40], beam=beam, max_tokens=500)
        assert text


@pytest.mark.parametrize(
    ("kind", "languages", "message"),
    [
        ("t5", ("en", "ja"), "translates from en to fr, and not from en to ja.*give it a prompt"),
        ("t5", ("fr", "en"), "and not from fr to en"),
        ("t5", ("de", None), "and not from de[.]"),
        ("marian", (None, "de"), "translates from en to fr, and not to de"),
        ("marian", ("de", "fr"), "and not from de to fr"),
        ("marian-many", ("en", "it"), 'no code for the language "it"'),
        ("marian-many", ("en", None), "needs a direction"),
        ("nllb", ("en", "gsw"), 'no code for the language "gsw"'),
        ("nllb", ("en", "sr-Latn"), 'no code for the language "sr-Latn". It has .*"srp_Cyrl"'),
        ("m2m", ("tlh", "fr"), 'no code for the language "tlh"'),
        ("nllb", (None, None), "needs a direction"),
        ("gpt2", (None, "fr"), "needs a direction"),
    ],
)
def test_a_direction_that_the_model_lacks_is_refused(published, kind, languages, message):
    with pytest.raises(InputError, match=message):
        load_model(published(kind), source_language=languages[0], target_language=languages[1])


@pytest.mark.parametrize("kind", ["t5", "marian"])
def test_a_model_with_one_direction_needs_no_flags(published, kind):
    assert load_model(published(kind)).settings.languages == ("en", "fr")


@pytest.mark.parametrize(
    ("kind", "code"),
    [("nllb", "gsw_Latn"), ("m2m", "__gsw__"), ("mbart", "gsw_XX"), ("marian-many", ">>gsw<<")],
)
def test_training_adds_a_language_code_and_keeps_what_the_parent_knew(
    published, kind, code, tmp_path
):
    rows = [["The cat sees."], ["Le ωhat."]]
    model = fine_tuning.start(published(kind), tmp_path, "translate", rows, ("en", "gsw"), lora=4)
    special, tokens = model.model.special, model.tokenizer.vocabulary.tokens
    frames = (*special.source.before, *special.target.before, *special.target.after)
    assert code in [tokens[each] for each in frames]
    export_transformers(
        fine_tuning.save(model, model.model.weights_to_store(), tmp_path), tmp_path / "plain", False
    )
    before, after = (ENGLISH_TO_FRENCH[kind](x) for x in (published(kind), tmp_path / "plain"))
    for row in zip(SOURCES, TARGETS, strict=True):
        assert after.log_prob(*row) == pytest.approx(before.log_prob(*row), rel=0.01)


@pytest.mark.parametrize(
    ("kind", "prompt"),
    [("marian", "{source}"), ("marian-many", ">>gsw<< {source}"), ("llama", "Swiss")],
)
def test_an_export_knows_its_new_direction_and_keeps_the_old(published, kind, prompt, tmp_path):
    parent, rows = shutil.copytree(published(kind), tmp_path / kind), [["A cat."], ["Un chat."]]
    update_json(parent / "generation_config.json", {"do_sample": True, "temperature": 0.6})
    model = fine_tuning.start(parent, tmp_path, "translate", rows, ("en", "gsw"))
    folder = fine_tuning.save(model, model.model.weights_to_store(), tmp_path)
    export_transformers(folder, plain := tmp_path / "plain", False)
    assert prompt in read_json(plain / "config.json")["seqmill"]["prompt"]
    assert "do_sample" not in read_json(plain / "generation_config.json")
    assert load_model(plain, source_language="en").settings.languages == ("en", "gsw")
    assert "gsw" not in open_en_fr(plain).settings.tokenizer.prompt


def test_the_two_sides_of_a_direction_find_its_frames_once(published):
    with as_model_folder(published("nllb")) as folder:
        processor = read_processor(folder, read_settings(folder))
    source, target = processor.in_direction(("en", "fr"), ("fr", "en")).tokenizers
    assert source.special is target.special
    other, _ = processor.in_direction(("en", "fr"), ("en", "fr")).tokenizers
    assert other.special != source.special


def test_characters_that_the_model_cannot_read_are_named(published, caplog):
    open_en_fr(published("t5")).translate(["The ж cat ωω."], max_tokens=1)
    assert "cannot read ω ж," in caplog.text


def test_a_letter_that_bytes_would_spell_as_a_line_break_ends_nothing(published, tmp_path):
    folder = shutil.copytree(published("llama"), tmp_path / "llama")
    pieces = {"<unk>": 0, "<s>": 1, "</s>": 2, "▁": 3, "Ċ": 4, "<0x0A>": 5, "a": 6}
    LlamaTokenizer(vocab=pieces, merges=[]).save_pretrained(folder)
    assert load_model(folder).tokenizer.special.other_ends == (5,)
