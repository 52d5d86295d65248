import unicodedata

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.tokenizers import tokenizer_spm

from seqcore.base.errors import InputError
from seqcore.metrics.sacrebleu_metrics import moses_tokenize
from seqcore.metrics.sums import add_up
from seqcore.metrics.table import METRICS, metrics_of
from seqcore.metrics.translation import TOKENIZERS, EvaluateConfig, Scorer, Translations
from seqcore.text.cleaning import CleanConfig

lines = st.lists(st.sampled_from(["a", "B", "cat.", "3,5", "é"]), max_size=9).map(" ".join)


def scores(scorer, outputs, *references, names=("bleu", "chrf")):
    texts = Translations(outputs, references, scorer, EvaluateConfig())
    return metrics_of(add_up(row for name in names for row in METRICS[name].row_sums(texts)))


def signature(scorer, name, references=1):
    return METRICS[name].signature(scorer, references)


@given(st.lists(st.tuples(lines, lines, lines), min_size=1, max_size=6), st.integers(1, 2))
def test_the_rows_sums_give_sacrebleus_corpus_scores(rows, count):
    outputs, *references = list(map(list, zip(*rows, strict=True)))[: 1 + count]
    oracles = {"bleu": sacrebleu.BLEU(), "chrf": sacrebleu.CHRF(), "ter": sacrebleu.TER()}
    found = scores(Scorer("de"), outputs, *references, names=list(oracles))
    for name, oracle in oracles.items():
        assert found[name] == pytest.approx(oracle.corpus_score(outputs, references).score)
        assert signature(Scorer("de"), name, count) == str(oracle.get_signature())


@pytest.mark.parametrize(("language", "tokenizer"), [("zh", "zh"), ("ZH-cn", "zh"), ("ja", "char")])
def test_the_tokenizer_follows_the_language(language, tokenizer):
    scorer, text = Scorer(language), ["明天我们去爷爷家"]
    assert scores(scorer, text, text) == pytest.approx({"bleu": 100, "chrf": 100})
    assert f"tok:{tokenizer}" in signature(scorer, "bleu")
    assert scores(scorer, ["今天我们去爷爷家"], text, names=["ter"]) == {"ter": 100 / 8}


def test_scores_are_case_blind_only_when_the_job_lowercases():
    pair = ["ein hund läuft im park."], ["Ein Hund läuft im Park."]
    blind, strict = Scorer("de", lowercase=True), Scorer("de")
    assert scores(blind, *pair) == pytest.approx({"bleu": 100, "chrf": 100})
    assert max(scores(strict, *pair).values()) < 90
    assert all("case:lc" in signature(blind, name) for name in ("bleu", "chrf"))


def test_moses_tokens_are_those_that_multi30k_was_published_with():
    german = ["Ein Mann mit T-Shirt ruft „Hallo“ & lacht, z. B. am 3. Mai."]
    assert moses_tokenize(german, "de-DE", lowercase=True) == [
        "ein mann mit t-shirt ruft &quot; hallo &quot; &amp; lacht , z. b. am 3. mai ."
    ]
    assert moses_tokenize(["L'homme qu'il voit."], "fr", False) == [
        "L&apos; homme qu&apos; il voit ."
    ]


def test_tokenized_bleu_is_the_unsmoothed_formula_on_those_tokens():
    pair = ["l'homme voit un chat."], ["L'homme voit un chien."]
    found = scores(Scorer("fr", lowercase=True), *pair, names=["tokenized_bleu"])
    precisions = 5 / 6 * 3 / 5 * 2 / 4 * 1 / 3
    assert found == pytest.approx({"tokenized_bleu": 100 * precisions**0.25})


@pytest.mark.parametrize("unseen", ["\u200b", "\xad", "\u2060", "\ufeff"])
@pytest.mark.parametrize(
    ("language", "text"), [("km", "ខ្ញុំ|ចូលចិត្ត|អាន|សៀវភៅ"), ("de", "Das Fahr|rad steht im Hof.")]
)
def test_what_cleaning_deletes_from_references_does_not_count(language, text, unseen):
    plain, marked = [text.replace("|", "")], [text.replace("|", unseen)]
    perfect = {"bleu": 100, "chrf": 100, "chrf_plus_plus": 100, "ter": 0, "tokenized_bleu": 100}
    if language == "km":
        del perfect["tokenized_bleu"]  # Moses finds no four words there.
    for output in (plain, marked):
        assert scores(Scorer(language), output, marked, names=perfect) == pytest.approx(perfect)


def test_a_stray_invisible_character_in_an_output_counts_unless_it_marks_words():
    output, reference = ["今天\u200b天气很好。"], ["今天天气很好。"]
    expected = sacrebleu.BLEU(tokenize="zh").corpus_score(output, [reference]).score
    assert scores(Scorer("zh"), output, reference)["bleu"] == pytest.approx(expected)
    khmer = scores(Scorer("km"), ["អាន\u200bសៀវភៅ"], ["អានសៀវភៅ"])
    assert khmer == pytest.approx({"bleu": 100, "chrf": 100})


def test_a_model_that_decomposes_accents_loses_nothing_by_it():
    reference = "Il a été très étonné."
    scorer = Scorer.for_model("fr", CleanConfig(normalize="NFD"), None)
    found = scores(scorer, [unicodedata.normalize("NFD", reference)], [reference])
    assert found == pytest.approx({"bleu": 100, "chrf": 100})
    assert signature(scorer, "bleu").endswith("|unicode:NFC")


@pytest.mark.parametrize(
    ("language", "text", "word", "other"),
    [
        ("th", "วันนี้ฉันไปตลาดกับแม่เพื่อซื้อผลไม้และผักสด", "แม่", "พ่อ"),
        ("bod_Tibt", "ང་དེ་རིང་ཨ་མ་དང་མཉམ་དུ་ཁྲོམ་ལ་ཕྱིན་པ་ཡིན།", "ཁྲོམ", "ནང"),
        ("dz", "ང་ད་རིས་ཨའི་དང་གཅིག་ཁར་ཁྲོམ་ཁར་འགྱོ་ཡི།", "ཁྲོམ", "ཁྱིམ"),
        ("lo", "ມື້ນີ້ຂ້ອຍໄປຕະຫຼາດກັບແມ່ເພື່ອຊື້ໝາກໄມ້", "ແມ່", "ພໍ່"),
        ("km", "ថ្ងៃនេះខ្ញុំទៅផ្សារជាមួយម្តាយដើម្បីទិញផ្លែឈើ", "ផ្សារ", "ហាង"),
        ("my", "ဒီနေ့အမေနဲ့အတူဈေးကိုသွားပြီးသစ်သီးဝယ်တယ်", "ဈေး", "ဆိုင်"),
        ("wuu", "今朝我搭姆妈一道去菜场买水果", "菜场", "超市"),
    ],
)
def test_a_script_without_spaces_is_scored_by_its_parts(language, text, word, other):
    scorer, names = Scorer(language), ["bleu", "ter"]
    assert scores(scorer, [text], [text], names=names) == pytest.approx({"bleu": 100, "ter": 0})
    changed = scores(scorer, [text.replace(word, other)], [text], names=names)
    assert 0 < changed["ter"] < 20
    assert 60 < changed["bleu"] < 100


@given(st.lists(st.tuples(lines, lines), min_size=1, max_size=4))
def test_chrf_plus_plus_is_sacrebleus(rows):
    outputs, references = map(list, zip(*rows, strict=True))
    oracle, name = sacrebleu.CHRF(word_order=2), "chrf_plus_plus"
    found = scores(Scorer("de"), outputs, references, names=[name])
    assert found == {name: pytest.approx(oracle.corpus_score(outputs, [references]).score)}
    assert signature(Scorer("de"), name) == str(oracle.get_signature())


def test_every_tokenizer_of_sacrebleu_can_be_chosen():
    assert set(TOKENIZERS) == set(sacrebleu.BLEU.TOKENIZERS)


@pytest.mark.parametrize(
    ("language", "module", "output", "reference"),
    [
        ("ja", "MeCab", "私は毎朝公園で犬と散歩します。", "私は毎晩公園で犬と散歩します。"),
        (
            "ko",
            "mecab_ko",
            "나는 아침에 공원에서 산책을 합니다.",
            "나는 저녁에 공원에서 산책을 합니다.",
        ),
    ],
)
def test_mecab_gives_sacrebleus_score(language, module, output, reference):
    pytest.importorskip(module)
    expected = sacrebleu.BLEU(trg_lang=language).corpus_score([output], [[reference]]).score
    found = scores(Scorer(language, tokenizer=f"{language}-mecab"), [output], [reference])
    assert found["bleu"] == pytest.approx(expected)
    assert found["bleu"] != scores(Scorer(language), [output], [reference])["bleu"]


def test_a_tokenizers_model_that_cannot_be_fetched_is_named(tmp_path, monkeypatch):
    url = (tmp_path / "absent.model").as_uri()
    monkeypatch.setattr(tokenizer_spm, "SACREBLEU_DIR", str(tmp_path / "cache"))
    monkeypatch.setitem(tokenizer_spm.SPM_MODELS["flores200"], "url", url)
    with pytest.raises(InputError, match=f"Download {url} as .*cache/models/absent.model"):
        Scorer("de", tokenizer="flores200").require_usable()
