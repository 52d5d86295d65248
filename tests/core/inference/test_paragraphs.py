"""A translator that is given several sentences in a line."""

import copy
import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import families
from seqcore.backends.export import export_ctranslate2
from seqcore.base.checksums import write_checksums
from seqcore.loading import load_model
from seqcore.text.segments import LineSegmenter
from seqcore.text.sentence_splitting import SentenceSplitter

SOURCES = ["Red cats eat fish.", "Big dogs chase old cars!", "We sing."]
GERMAN = ["Rote Katzen essen Fisch.", "Hunde jagen Autos!", "Wir singen."]
FRENCH = ["Les chats mangent.", "Les chiens courent!", "Nous chantons."]
PARAGRAPH = " ".join(SOURCES)


@pytest.fixture(scope="module")
def model():
    rows = [[*SOURCES, *(f"<2fr> <bt> {each}" for each in SOURCES)], GERMAN + FRENCH]
    built = families.build("translate", "transformer", rows=rows, reserved=("<bt>", "<2fr>"))
    return families.train(built, rows)


def of_paragraphs(model):
    other = copy.copy(model)
    decode = replace(model.settings.decode, split_sentences=False)
    other.settings = replace(model.settings, decode=decode)
    return other


def test_each_sentence_is_translated_as_if_alone_with_no_warning(model, caplog):
    lines = [PARAGRAPH, "", SOURCES[2], " ".join(SOURCES * 9)]
    assert model.translate(lines) == [" ".join(GERMAN), "", GERMAN[2], " ".join(GERMAN * 9)]
    assert not caplog.text


def test_a_line_is_long_if_it_is_cut_to_fit_or_is_over_the_callers_limit(model):
    def are_long(translator, **how):
        return [x.is_long for x in translator.best([SOURCES[0], " ".join(SOURCES * 9)], **how)]

    assert are_long(model) == [False, False]
    assert are_long(model, split_over=30) == are_long(of_paragraphs(model)) == [False, True]


def test_a_model_of_paragraphs_gets_them_whole_and_a_caller_may_overrule_either(model, caplog):
    whole = of_paragraphs(model)
    [[best]] = whole.n_best([PARAGRAPH], 1, attention=True)
    assert best.alignment.source.count("<eos>") == 1
    assert [best.text] == model.translate([PARAGRAPH], split_sentences=False) != [" ".join(GERMAN)]
    assert whole.translate([PARAGRAPH], split_sentences=True) == [" ".join(GERMAN)]
    assert whole.translate([" ".join(SOURCES * 9)]) == [" ".join(GERMAN * 9)]
    assert "1 line(s) of over 40 tokens" in caplog.text


def test_an_ensemble_cuts_lines_if_any_of_its_models_does(model):
    whole = of_paragraphs(model)
    assert whole.ensemble(model).translate([PARAGRAPH]) == [" ".join(GERMAN)]
    assert whole.ensemble(whole).translate([PARAGRAPH]) == whole.translate([PARAGRAPH])


def test_a_folder_and_its_export_keep_the_decision_and_cut_without_one(model, tmp_path):
    folder = families.save(of_paragraphs(model), tmp_path)
    export_ctranslate2(folder, export := tmp_path / "export", "fp32", False)
    uncut = model.translate([PARAGRAPH], beam=1, split_sentences=False)
    for each in (folder, export):
        assert load_model(each).translate([PARAGRAPH], beam=1) == uncut
        document = json.loads((each / "model.json").read_text())
        del document["decode"]["split_sentences"]
        (each / "model.json").write_text(json.dumps(document))
        write_checksums(each)
        assert load_model(each).translate([PARAGRAPH], beam=1) == [" ".join(GERMAN)]


@pytest.mark.parametrize("protect", [False, True])
def test_leading_reserved_words_go_before_every_sentence(model, protect):
    assert model.translate([f"<2fr> <bt> {PARAGRAPH}"], protect=protect) == [" ".join(FRENCH)]


def test_spans_and_terms_stay_in_their_own_sentence(model):
    sentences = ["Red cats eat {food. Name}.", "We sing.", "Big dogs chase https://a.Org/B?c=1."]
    how = {"protect": True, "glossary": {"sing.": "chantons."}}
    alone = model.translate(sentences, **how)
    assert model.translate([" ".join(sentences)], **how) == [" ".join(alone)]
    for wanted, text in zip(["{food. Name}", "chantons.", "a.Org/B?c=1"], alone, strict=True):
        assert text.count(wanted) == 1


def test_n_best_has_the_best_combinations_of_the_sentences(model):
    alone = model.n_best(SOURCES, 4, length_penalty=0)
    every = [(sum(e.score for e in own), " ".join(e.text for e in own)) for own in product(*alone)]
    scores, texts = zip(*sorted(every, reverse=True)[:4], strict=True)
    [found] = model.n_best([PARAGRAPH], 4, length_penalty=0, attention=True)
    assert tuple(each.text for each in found) == texts
    assert [each.score for each in found] == pytest.approx(scores, abs=1e-4)
    assert found[0].alignment.source == [w for s in SOURCES for w in [*s.split(), "<eos>"]]


WORDS = ["Cats", "sing", "fish.", "Go!", '"Yes."', "1,234.5", "{a}", "x.Y", "猫。", "<bt>", "3."]


@given(
    tags=st.sampled_from(["", "<2fr> ", "<bt> <2fr> "]),
    words=st.lists(st.sampled_from(WORDS), max_size=40),
    limit=st.integers(4, 12),
    split_sentences=st.booleans(),
    protect=st.booleans(),
    keeps_codes=st.booleans(),
)
def test_parts_fit_have_the_tags_and_hold_all_the_text(tags, words, **how):
    segmenter = LineSegmenter(
        splitter=SentenceSplitter("en"),
        lengths=lambda texts: np.array([len(text.split()) for text in texts]),
        reserved=("<2fr>", "<bt>"),
        **how,
    )
    text = " ".join(["We", *words])
    [line] = segmenter.cut([tags + text])
    parts = line.passage.segments
    assert all(part.prefix == tags for part in parts)
    assert max(len((part.prefix + part.text).split()) for part in parts) <= how["limit"]
    copied, _ = line.assemble([part.text for part in parts], ())
    assert "".join(copied.split()) == "".join(text.split())
