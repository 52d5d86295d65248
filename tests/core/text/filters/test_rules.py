import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import Words, text_array
from seqcore.text.filters import row_measures
from seqcore.text.filters.config import FilterConfig
from seqcore.text.filters.reasons import Reason
from seqcore.text.filters.rules import RuleInput, apply_rules


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("a " * 250, "b " * 250, Reason.KEPT),
        ("a " * 250, "b " * 251, Reason.TOO_LONG),
        ("a" * 999 + " " + "a" * 1000, "b", Reason.KEPT),
        ("a" * 1000 + " " + "a" * 1000, "b", Reason.TOO_LONG),
        ("a", "b " * 5, Reason.KEPT),
        ("a", "b " * 6, Reason.RATIO),
        ("a " * 300, "b", Reason.TOO_LONG),
        ("We are all going to our grandfather's house tomorrow", "明天我们去爷爷家", Reason.KEPT),
        ("Hi", "明天我们去爷爷家" * 4, Reason.RATIO),
    ],
)
def test_rules_at_their_edges(source, target, expected):
    sides = [clean(text_array([text]), CleanConfig()) for text in (source, target)]
    reasons = np.zeros(1, np.uint8)
    apply_rules(RuleInput(sides, ("en", "zh")), FilterConfig(), reasons)
    assert reasons.tolist() == [expected]


def judge(source, target, languages=("en", "de"), score=None, **rules):
    sides = [clean(text_array(["x", text, "x x"]), CleanConfig()) for text in (source, target)]
    reasons = np.zeros(3, np.uint8)
    scores = None if score is None else np.array([1, score, 1])
    apply_rules(RuleInput(sides, languages, scores), FilterConfig(**rules), reasons)
    return Reason(reasons[1]).label


ENGLISH = "The weather was so bad that we all stayed at home and read books."
GERMAN = "Das Wetter war so schlecht, dass wir alle zu Hause blieben und lasen."
SPLIT = "Das Wetter war schlecht. Wir blieben alle zu Hause und lasen Bücher."
MORE = "Am Abend kam dann Besuch."
CHINESE = {"languages": ("en", "zh-CN")}


@pytest.mark.parametrize(
    ("reason", "rules", "passes", "fails"),
    [
        ("too_short", {"min_words": 2}, ("a b", "c d"), ("a b", "c")),
        ("ratio", {"max_char_ratio": 2}, ("a" * 5, "b" * 20), ("a" * 5, "b" * 21)),
        ("ratio", {"max_char_ratio": 1.5}, ("a" * 30, "明天我们去爷爷家"), ("a" * 30, "明天")),
        ("long_word", {"max_word_chars": 5}, ("abcde f", "明天我们去爷"), ("a", "b cdefgh")),
        ("letters", {"min_letter_share": 0.5}, ("ab 12", "हिंदी"), ("ab 123", "c")),
        ("script", {"min_script_share": 0.5}, ("ab 12 вг", "12"), ("a", "ab вгд")),
        ("script", {"min_script_share": 0.5, **CHINESE}, ("a", "明天 a"), ("a", "mingtian")),
        (
            "script",
            {"min_script_share": 1, "scripts": ("latin", "Greek Han")},
            ("a", "α明"),
            ("a", "b"),
        ),
        (
            "copy",
            {"max_copied_share": 0.5},
            ("In Paris", "Zu Paris"),
            ("Click here!", "CLICK here"),
        ),
        ("copy", {"max_copied_share": 0.9}, ("1", "2"), ("12", "12")),
        (
            "numbers",
            {"drop_number_mismatches": True},
            ("1,500 on 3/04", "4.3.: 1 500"),
            ("12", "13"),
        ),
        ("numbers", {"drop_number_mismatches": True}, ("2 and 2", "٢ ２"), ("2 and 2", "2")),
        ("markup", {"drop_markup": True}, ("a < b and c > d", "Q&A; x"), ("a", '<a href="x">b')),
        ("markup", {"drop_markup": True}, ("a", "b"), ("a&nbsp;b", "c")),
        ("repetition", {"max_repeats": 2}, ("x x y x", "a b a b"), ("No, no, NO!", "a b")),
        ("repetition", {"max_repeats": 2}, ("a b c", "谢谢你"), ("a b c a b c a b c", "a b c")),
        ("repetition", {"max_repeats": 2}, ("a b", "你好你好"), ("a b", "你好你好你好")),
        (
            "pattern",
            {"drop_matching": r"(?i)^click here"},
            ("or click here", "a"),
            ("a", "Click here"),
        ),
        ("wrong_language", {"drop_wrong_language": True}, (ENGLISH, GERMAN), (ENGLISH, ENGLISH)),
        ("wrong_language", {"drop_wrong_language": True}, ("OK \uffff", "Ja"), (GERMAN, ENGLISH)),
        ("garbled", {"drop_garbled": True}, ("a", "«IRMÃ» São Âge"), ("a", "fÃ¼r")),
        ("garbled", {"drop_garbled": True}, ("a", "b"), ("caf\ufffd", "b")),
        (
            "keywords",
            {"drop_keyword_lists": True},
            ("a, b, c, d, e.", "f g"),
            ("a, b, c, d, e", "f g"),
        ),
        ("keywords", {"drop_keyword_lists": True}, ("File > Save", "a b"), ("Home › A › B", "a b")),
        ("omission", {"drop_omissions": True}, (ENGLISH, GERMAN), (ENGLISH, f"{GERMAN} {MORE}")),
        ("omission", {"drop_omissions": True}, ("Save as…", "Speichern"), (ENGLISH, f"{GERMAN}..")),
        ("omission", {"drop_omissions": True}, (ENGLISH, SPLIT), (ENGLISH * 3, GERMAN)),
        (
            "script",
            {"min_script_share": 0.5, "languages": ("en", "sr")},
            ("a", "snega"),
            ("a", "α"),
        ),
        ("letters", {"min_letter_share": 1}, ("a", "می\u200cروم"), ("a", "می-روم")),
        (
            "copy",
            {"max_copied_share": 0.5, "languages": ("hr", "bs")},
            ("Vlak kasni već sat", "Voz kasni već sat"),
            ("Vlak kasni već sat", "Vlak kasni već sat."),
        ),
        ("function", {"function": "operator:ne"}, ("a", "b"), ("a", "a")),
    ],
)
def test_each_rule_is_off_by_default_and_drops_only_what_it_names(reason, rules, passes, fails):
    assert (judge(*passes, **rules), judge(*fails, **rules), judge(*fails)) == (
        "kept",
        reason,
        "kept",
    )


def test_a_score_below_the_limit_or_a_missing_one_fails():
    found = [judge("a", "b", score=score, min_score=0.7) for score in (0.7, 0.69, np.nan)]
    assert found == ["kept", "score", "score"]


ROWS = st.lists(st.lists(st.sampled_from("abc"), max_size=14), min_size=1, max_size=4)


@given(ROWS, st.integers(1, 3))
def test_repeats_and_copies_match_a_plain_scan(rows, times):
    side, other = (
        Words.split(text_array(list(map(" ".join, each)))) for each in (rows, rows[::-1])
    )
    repeated = [bool(re.search(rf"(.{{1,4}})\1{{{times}}}", "".join(row))) for row in rows]
    assert row_measures.has_repetition(side, times).tolist() == repeated
    shares = [
        1 if source == target else sum(word in source for word in target) / max(len(target), 1)
        for source, target in zip(rows, rows[::-1], strict=True)
    ]
    assert row_measures.copied_share(side, other).tolist() == shares
