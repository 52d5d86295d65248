import numpy as np
import pytest

from seqcore.text.columns import Words, text_array
from seqcore.text.filters.config import FILTER_PRESETS, FilterConfig
from seqcore.text.filters.explanations import explain
from seqcore.text.filters.reasons import Reason
from seqcore.text.filters.rules import RuleInput, apply_rules

WEB, EN, DE = FILTER_PRESETS["web"], "The dog sleeps in the garden.", "Der Hund schläft im Garten."
OMIT, NUMBERS = {"drop_omissions": True, "max_word_ratio": 9}, "drop_number_mismatches"
FEWER = "is shorter and has fewer sentences"


@pytest.mark.parametrize(
    ("rules", "source", "target", "expected"),
    [
        ({"min_words": 2}, "a b", "c", ("min_words", 1, 1, 2)),
        ({"max_words": 2}, "a b c", "c d", ("max_words", 0, 3, 2)),
        ({"max_chars": 4}, "a", "bcdef", ("max_chars", 1, 5, 4)),
        ({}, "a", "b c d e f g h", ("max_word_ratio", 1, 4.0, 3.0)),
        ({"max_char_ratio": 1.5}, "a" * 30, "b" * 10, ("max_char_ratio", 0, 2.0, 1.5)),
        ({"max_word_chars": 3}, "a b", "c defgh", ("max_word_chars", 1, 5, 3)),
        ({"min_letter_share": 0.5}, "a123", "b", ("min_letter_share", 0, 0.25, 0.5)),
        ({"min_script_share": 0.5}, "a", "bжжж", ("min_script_share", 1, 0.25, 0.5)),
        ({"max_copied_share": 0.7}, "a b c x", "a b c d", ("max_copied_share", 1, 0.75, 0.7)),
        ({"drop_matching": "(x|y)+z"}, "a", "b xyz c", ("drop_matching", 1, "xyz", None)),
        ({"min_score": 0.5}, "a", "b", ("min_score", None, 0.25, 0.5)),
        (WEB, EN, "Der Hund schlÃ¤ft im Garten.", ("drop_garbled", 1, "Ã¤", None)),
        (WEB, f"<b>{EN}", DE, ("drop_code_mismatches", 0, "<b>", None)),
        (WEB, "dog dog dog dog sleeps here", DE, ("max_repeats", 0, None, 3)),
        (WEB, "Home | Shop | Bags", "Start Laden Taschen", ("drop_keyword_lists", 0, None, None)),
        (WEB, EN, "Der Hund schläft 47 Tage.", (NUMBERS, 1, "47", None)),
        (
            WEB,
            "He has 12 cows and 3 pigs.",
            "Er hat 12 Kühe und Schweine.",
            (NUMBERS, 0, "3", None),
        ),
        (WEB, "He has 47 cows and a pig.", "Er hat 1 Schwein, 1 Kuh.", (NUMBERS, 0, "47", None)),
        (
            OMIT,
            f"{EN} {EN[:-1]}...",
            f"{DE} {DE}",
            ("drop_omissions", 0, "ends in an ellipsis", None),
        ),
        (OMIT, " ".join([EN[:-1]] * 3), DE, ("drop_omissions", 1, "is far too short", None)),
        (OMIT, EN, f"{DE} Er ist sehr müde.", ("drop_omissions", 0, FEWER, None)),
        (WEB, EN, "Le chien dort dans le jardin.", ("drop_wrong_language", 1, None, None)),
    ],
)
def test_a_dropped_row_has_its_rule_side_value_and_limit(rules, source, target, expected):
    sides = [Words.split(text_array([each])) for each in (source, target)]
    rows, reasons = RuleInput(sides, ("en", "de"), np.array([0.25])), np.zeros(1, np.uint8)
    apply_rules(rows, FilterConfig(**rules), reasons)
    [why] = explain(rows, FilterConfig(**rules), reasons)
    assert (why.rule.removeprefix("filter."), why.side, why.value, why.limit) == expected


@pytest.mark.filterwarnings("error")
def test_an_empty_side_is_named_without_a_warning():
    sides = [Words.split(text_array([each])) for each in ("", DE)]
    [why] = explain(RuleInput(sides, ("en", "de")), FilterConfig(**WEB), np.array([Reason.EMPTY]))
    assert (why.rule, why.side) == (None, 0)
