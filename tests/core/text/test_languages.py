import pytest
import regex

from seqcore.text.columns import matches, text_array
from seqcore.text.languages import best_fits, closeness, is_surely_a_language
from seqcore.text.scripts import SCRIPTS, script_class, scripts_of


@pytest.mark.parametrize(
    ("wanted", "found", "expected"),
    [
        ("en", " EN ", 2),
        ("de", "ger", 2),
        ("pt-BR", "PT_br", 2),
        ("fr", "French", 2),
        ("question", "Question", 2),
        ("en", "EN-US", 1),
        ("en-GB", "eng_Latn", 1),
        ("zh-TW", "zh-Hant", 1),
        ("zh-CN", "zh-Hant", 0),
        ("pt-BR", "pt-PT", 0),
        ("en", "en_notes_1", 0),
        ("en", "de", 0),
        ("en", "", 0),
    ],
)
def test_closeness(wanted, found, expected):
    assert closeness(wanted, found) == expected


@pytest.mark.parametrize(
    ("wanted", "found", "expected"),
    [
        ("sr-Latn", "sr@latin", 2),
        ("sr-Latn-RS", "sr_RS.UTF-8@latin", 2),
        ("sr-Cyrl", "sr@latin", 0),
        ("sr", "sr@ijekavianlatin", 1),
        ("uz-Cyrl", "uz@cyrillic", 2),
        ("ca", "ca@valencia", 1),
        ("nb", "no-NO", 1),
        ("no", "nob_Latn", 1),
        ("nb", "nn", 0),
        ("ko-KR", "kor_Hang", 1),
        ("zh-CN", "zho_Hans", 1),
        ("zh", "cmn", 2),
        ("ar", "arb_Arab", 1),
        *(("en", name, 2) for name in ("Englisch", "anglais", "inglés", "Engels", "英语")),
        ("de-AT", "German (Austria)", 2),
        ("zh-Hant", "Chinese (Simplified)", 0),
        ("de", "German sentence", 0),
    ],
)
def test_locales_corpus_codes_and_names_in_other_languages(wanted, found, expected):
    assert closeness(wanted, found) == expected


@pytest.mark.parametrize(
    ("wanted", "expected"), [("no", [1]), ("nb", [0]), ("nb-NO", [0]), ("de", [])]
)
def test_the_closest_tag_wins(wanted, expected):
    assert best_fits(wanted, ["nb-NO", "no-NO", "nn-NO"]) == expected


def test_ordinary_words_are_not_surely_languages():
    texts = ["de", "pt_BR", "kor_Hang", "Deutsch", "suomi", "the", "Ireland", "1996", "source"]
    assert list(filter(is_surely_a_language, texts)) == texts[:5]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("sr", "Cyrillic Latin"),
        ("sr@latin", "Latin"),
        ("kor_Hang", "Hangul Han"),
        ("jpn_Jpan", "Han Hiragana Katakana"),
        ("pbt", "Arabic"),
        ("sat_Olck", "Ol_Chiki"),
        ("mey", ""),
        ("source", ""),
    ],
)
def test_a_languages_scripts(language, expected):
    assert " ".join(each.name for each in scripts_of(language)) == expected


def test_both_engines_know_every_script_by_its_name_and_its_code():
    letters = "".join(filter(str.isalpha, map(chr, range(0x20000))))
    for code, script in SCRIPTS.items():
        example = regex.search(rf"\p{{Script={code}}}", letters)[0]
        assert regex.match(script_class([script.name]), example)
        assert matches(text_array([example]), script_class([script.name]))[0]
