"""What counts as an inline code, and when two texts have the same ones."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.text.codes.matching import mismatches, with_last_branches, without_codes
from seqcore.text.codes.slots import CLOSING_SLOTS, OPENING_SLOTS, PLACEHOLDER_SLOTS, mask_pair
from seqcore.text.codes.syntax import MAX_CODES, parse
from seqcore.text.columns import Words, text_array

PLURAL = "{n, plural, offset:1 =0 {no '{' cat} one {# cat} other {# <b>cats</b> of {who}}}"


@pytest.mark.parametrize(
    "code",
    [
        *("%s", "%d", "%-5.2f", "%lu", "%2$s", "%(name)s", "%@", "%%", "%<PRIu64>", "% s", "%Y"),
        *("% .2f", "% lld", "%1", "%L1", "%PATH%", "$HOME", "${dir}", "%{name}", "%<name>s"),
        *("%,d", "%1$tY", "%Ln", "%(user.name)s", "%#@dogs@", "$(NAME)", "$t(a.b)", "\\n", "&amp;"),
        '<xliff:g id="app">Google Drive</xliff:g>',
        *("{}", "{0}", "{name}", "{0:>{width}}", "{{ limit }}", "{n, number, ::percent}", PLURAL),
        *("<br>", "<x1/>", '<img src="a/b.png" alt="1 > 0"/>', "<file>", "<!-- a note -->"),
        *("https://a.org/b_(c)?d=%20", "www.example.com", "mailto:a@b.org", "first.last@b.co.uk"),
    ],
)
def test_a_code_is_found_whole_among_words_and_marks(code):
    for line in (f"See {code} now", f'"{code}".', f"({code}), then", f"見る {code}。"):
        parsed = parse(line)
        assert ([each.text for each in parsed.codes], parsed.problem) == ([code], None)


@pytest.mark.parametrize(
    "text",
    [
        *("50% off, 50%off, 100 % sure and 5 % d'eau", "a < b and c > d", "a <b and c> d", "x <3"),
        *(
            "US$5 or $5.50",
            "Q&A &quot;C:\\new\\table&quot;",
            "@home",
            "<2fr> Hello",
            "issue #1",
            "a lone { brace",
        ),
    ],
)
def test_ordinary_text_has_none(text):
    assert (parse(text).codes, parse(text).problem) == ((), None)


def test_context_decides_some_codes():
    def texts(line):
        return [each.text for each in parse(line).codes]

    assert texts("<button disabled>it&rsquo;s</button>") == [
        "<button disabled>",
        "&rsquo;",
        "</button>",
    ]
    assert texts("{n, plural, one {a dog} other {{name} has %d}") == ["{name}", "%d"]


def test_a_models_own_words_are_no_tags():
    assert [each.text for each in parse("<formal> a <unk> %s", ["<formal>", "<unk>"]).codes] == [
        "%s"
    ]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("<b>Save", "<b> is unbalanced"),
        ("Save</cf>", "</cf> is unbalanced"),
        ("<b><i>x</b></i>", "<i> is unbalanced"),
        ("{1>Save", "{1> is unbalanced"),
        ("{n, plural, one {cat} other {cats}", "malformed"),
        ("{n, plural}", "malformed"),
        ("{n, select, a " * 500 + "{x}" + "}" * 500, "malformed"),
        ("{n, select, a {" * 500 + "x" + "}}" * 500, "malformed"),
        ("%s " * (MAX_CODES + 1), "over 10,000 codes"),
    ],
    ids=lambda each: each[:30],
)
def test_a_malformed_text_says_why(text, problem):
    assert problem in parse(text).problem


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("%s has %d", "%2$d bei %1$s", ("", "")),
        ("' % s '", "»%s«", ("", "")),
        ("' % s' at % .1f % % of % lu", "»%s« bei %.1f%% von %lu", ("", "")),
        ("a % s file", "eine % s-Datei", ("", "")),
        ("{n}% read, 5% of it", "{n} % lu, 5 % d'ici", ("", "")),
        ("{a} <b>x</b> {b}", "<B>y</B> {b} {a}", ("<b>", "<B>")),
        ('<img alt="A cat"> {1>x<1}', '{1>y<1} <img alt="Eine Katze" />', ("", "")),
        ("5% off", "%5 indirim", ("", "")),
        (PLURAL, "{n, plural, one {{who} '{'} few {<b>#</b>} other {#}}", ("", "")),
        ("%s has %d", "%d bei %s", ("%s", "%d")),
        ("{} of {}", "{}", ("{}", "")),
        ("Hello {name}", "Hallo {Name}", ("{name}", "{Name}")),
        ("%s", "%s %s", ("", "%s")),
        ("<b>x</b>", "<b>x", ("</b>", "the tag <b> is unbalanced")),
        ("<b>x</b> <i>y</i>", "<b>x <i></b>y</i>", ("</i>", "</i>")),
        ("{g, select, f {a} other {b}}", "{g, select, w {a} other {b}}", None),
        ("<b>x", "y", ("<b>", "")),
        ("<b>x", "<b>y", ("", "")),
    ],
)
def test_mismatches_name_a_code_of_each_side(source, target, expected):
    assert mismatches(source, target) == (expected or (source, target))


def test_a_pair_gets_slots_only_for_the_codes_that_both_sides_have():
    (first, second, *_), opening, closing = PLACEHOLDER_SLOTS, OPENING_SLOTS[0], CLOSING_SLOTS[0]
    assert mask_pair("Put %s in <b>the %s</b> {a}.", "<b>Ins %2$s</b> kommt %1$s {b}.") == (
        f"Put {first} in{opening} the {second}{closing} {{a}}.",
        f"{opening} Ins {second}{closing} kommt {first} {{b}}.",
    )
    assert mask_pair("a %s", "b %d") is None


def test_a_message_reads_as_its_last_branch_and_words_stand_without_codes():
    assert with_last_branches(f"See {PLURAL}!") == "See {#} <b>cats</b> of {who}!"
    words = Words.split(text_array(["plain", f"Cl<b>ick</b><br>{PLURAL} at www.a.org"]))
    assert without_codes(words).text().to_pylist() == ["plain", "Click cats of at"]


@given(
    st.text("%sd$1{}<>/bi #',=\"@.n")
    | st.lists(st.sampled_from([*PLURAL.split(), "</b>"])).map(" ".join)
)
def test_any_text_parses_into_codes_that_lie_in_order_and_match_themselves(text):
    codes = parse(text).codes
    assert all(text[each.start : each.end] == each.text for each in codes)
    assert all(one.end <= other.start for one, other in pairwise(codes))
    assert mismatches(text, text) == ("", "")
