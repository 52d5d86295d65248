import random

import numpy as np
import pytest
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from seqcore.text.columns import Words, text_array
from seqcore.text.filters import language_id
from seqcore.text.filters.config import FILTER_PRESETS, FilterConfig
from seqcore.text.filters.langid_model import load_identifier
from seqcore.text.filters.language_id import any_are_swapped, are_swapped, has_wrong_language
from seqcore.text.filters.rules import language_warnings

FRENCH = "La police a fermé la route à cause de fortes chutes de neige."
SERBIAN = "Policija je zatvorila put zbog jakog snega."
THINGS = {
    "dog": "Hund", "table": "Tisch", "garden": "Garten", "train": "Zug", "key": "Schlüssel",
    "chair": "Stuhl", "spoon": "Löffel", "tree": "Baum", "coat": "Mantel", "letter": "Brief",
    "river": "Fluss", "cake": "Kuchen",
}  # fmt: skip
ENGLISH = [f"I think that the {each} was here yesterday." for each in THINGS]
GERMAN = [f"Ich glaube, dass der {each} gestern hier war." for each in THINGS.values()]


def foreign(lines, language):
    return has_wrong_language([Words.split(text_array(lines))], [language]).tolist()


def made_up(seed, count=200):
    chance = random.Random(seed)
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(300)]
    return [" ".join(chance.choices(words, k=8)) for _ in range(count)]


def test_a_words_scores_are_the_librarys():
    library = LanguageIdentifier.from_model_file(MODEL_FILE)
    words = ["weather", "überall", "снега", "明天", "a"]  # No n-gram comes twice in one of them.
    by_word = load_identifier().scores(text_array(words)) + library.nb_pc
    for word, scores in zip(words, by_word, strict=True):
        ranked = dict(library.rank(f" {word} "))
        columns = [load_identifier().labels.index(each) for each in ("en", "de", "ru", "zh")]
        # The library weighs an n-gram that occurs once by log 2.
        expected = np.array([ranked[each] for each in ("en", "de", "ru", "zh")])
        prior = library.nb_pc[columns]
        assert (scores[columns] - prior) * np.log(2) == pytest.approx(expected - prior, rel=0.01)


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        (FRENCH, "de", True),
        (FRENCH.upper(), "de", True),
        ("Je suis très fatigué ce soir.", "de", True),
        (FRENCH, "fr-CA", False),
        (FRENCH, "ru", True),
        ("今日はとても寒いので、家にいます。", "zh", True),
        *((SERBIAN, each, False) for each in ("sr", "sr@latin", "bs", "hrv")),
        ("Полиција је затворила пут због јаког снега.", "sr", False),
        (SERBIAN, "pl", True),
        ("Bugün hava çok soğuk olduğu için evde kaldık.", "ky", False),  # Kyrgyz has Latin too.
        *((each, "de", False) for each in ("OK", "Download starten", "Account Settings", "%s/%d")),
        ("", "de", False),
    ],
)
def test_only_text_that_is_clearly_in_another_language_is_foreign(text, language, expected):
    assert foreign([text], language) == [expected]


def test_made_up_words_are_in_no_language():
    assert np.mean(foreign(made_up(0), "en")) < 0.03


def test_a_verdict_does_not_depend_on_the_other_rows(monkeypatch):
    lines = [FRENCH, *GERMAN, "", *ENGLISH, SERBIAN, *made_up(1, 20)]
    together = foreign(lines, "de")
    monkeypatch.setattr(language_id, "_WORDS_AT_ONCE", 20)
    assert together == foreign(lines, "de") == [foreign([each], "de")[0] for each in lines]


@pytest.mark.parametrize(
    ("language", "rules"),
    [
        ("de", []),
        ("wol", ["drop_wrong_language"]),
        ("hi-Latn", ["drop_wrong_language"]),
        ("klingonish", ["min_script_share", "drop_wrong_language"]),
    ],
)
def test_a_rule_says_what_it_cannot_judge_and_drops_nothing(language, rules):
    warnings = list(language_warnings(FilterConfig(**FILTER_PRESETS["web"]), ("en", language)))
    assert len(warnings) == len(rules)
    assert all(
        rule in text and language in text for rule, text in zip(rules, warnings, strict=True)
    )
    assert foreign([FRENCH], language) == [not rules]


@pytest.mark.parametrize(
    ("first", "second", "languages", "expected"),
    [
        (GERMAN, ENGLISH, ("en", "de"), True),
        (ENGLISH, GERMAN, ("en", "de"), False),
        (GERMAN[:5] * 9, ENGLISH[:5] * 9, ("en", "de"), False),
        (GERMAN + ENGLISH, ENGLISH + GERMAN, ("en", "de"), False),
        (GERMAN, ENGLISH, ("en", "en"), False),
        (GERMAN, ENGLISH, ("source", "target"), False),
        (made_up(2), made_up(3), ("en", "de"), False),
        (list(map(str, range(12))), ENGLISH, ("en", "de"), False),
        ([], [], ("en", "de"), False),
    ],
)
def test_sides_are_swapped_only_when_a_sample_shows_it(first, second, languages, expected):
    assert are_swapped(first, second, languages) is expected
    numbers = [str(number) for number in range(30)]
    tables = [(numbers, numbers), ([], []), (first, second), (numbers[:12], numbers[:12])]
    assert any_are_swapped(tables, languages) is expected
