"""Whatever a model writes, a translation has legal codes. These networks are untrained."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coded_lines import assert_legal, lines
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.inference.segment_search import Found, SegmentSearch
from untrained import untrained


@pytest.mark.parametrize("learns_codes", [False, True])
@settings(max_examples=8)
@given(st.lists(lines, min_size=6, max_size=6), st.booleans())
def test_an_untrained_network_gives_legal_codes(learns_codes, batch, protect):
    ranked = untrained(learns_codes).n_best(batch, 2, protect=protect)
    for line, candidates in zip(batch, ranked, strict=True):
        for each in candidates:
            assert_legal(line, each.text)


def through(write, line, has_slots=True, **how):
    """Translate a line with `write` as the model, and return the text and the repairs."""

    def search(texts, *_):
        return [
            Found([], [(Hypothesis([], 0.0), re.sub(" +", " ", write(x)).strip())]) for x in texts
        ]

    segmenter = replace(untrained(has_slots)._segmenter(**how), limit=100)
    [cut] = segmenter.cut([line])
    searcher = SegmentSearch(
        search=search, force_terms=None, has_slots=has_slots, can_widen=False, n_best=1
    )
    found = searcher.translate(cut.passage.segments)
    text, repair = cut.assemble([each.candidates[0][1] for each in found], ())
    return text, [each for each in (*(x.repair for x in found), repair) if each]


JUNK = [
    "%",
    "%s",
    "{",
    "}",
    "{x}",
    "<b>",
    "</i>",
    "<",
    "'",
    "#",
    "\ufdd0",
    "\ufdd9",
    "21",
    "www.a.b",
]


@pytest.mark.parametrize("has_slots", [False, True])
@settings(max_examples=300)
@given(line=lines, random=st.randoms(use_true_random=True), seed=st.integers(0, 9))
def test_a_scrambled_output_is_repaired_and_reported(has_slots, line, random, seed):
    random.seed(f"{line}{seed}")

    def scramble(text):
        parts = re.findall(r"\w+|\S", text) + random.choices(JUNK, k=random.randrange(3))
        kept = random.choices(parts, k=len(parts)) if random.random() < 0.5 else parts
        random.shuffle(kept)
        return "".join(each + random.choice([" ", " ", ""]) for each in kept)

    assert_legal(line, through(scramble, line, has_slots)[0])


@settings(max_examples=200)
@given(lines.filter(lambda line: "MY CAR" not in line))
def test_a_model_that_copies_gives_the_line_back_with_no_repair(line):
    text, repairs = through(str, line)
    assert ("".join(text.split()), repairs) == ("".join(line.split()), [])


@pytest.mark.parametrize(
    "line",
    [
        "the <b>red <i>cat</i></b>, (%s) 'a' \"{x}\" sees<br>a dog🎉 today.",
        "<p>the cat.</p><p>The <i>dog. The girl</i> sees %d/%d.</p> 🎉",
        "the cat \U000f0000 sees \ufdd0 a dog",
    ],
)
def test_spaces_come_back_as_they_were(line):
    assert through(str, line) == (line, [])


def test_a_no_break_space_beside_a_code_stays():
    def french(text):
        return text.replace("'\ufdd0'", "«\u00a0\ufdd0\u00a0»")

    assert through(french, "the cat '%s'")[0] == "the cat «\u00a0%s\u00a0»"


def test_swapped_specifiers_are_translated_in_parts_so_that_each_keeps_its_words():
    def backwards(text):
        return " ".join(text.split()[::-1])

    text, [repair] = through(backwards, "the cat %s sees %d dog")
    assert (text, "in parts" in repair) == ("sees %s cat the dog %d", True)
    assert through(backwards, "the cat %1$s sees %2$d dog") == ("dog %2$d sees %1$s cat the", [])


@pytest.mark.parametrize("has_slots", [False, True])
def test_words_survive_a_model_that_writes_only_the_placeholder(has_slots):
    def lazy(text):
        return "".join(re.findall("%s|21|[\ufdd0-\ufdd5]", text)) or text.replace("sees", "voit")

    assert through(lazy, "the cat sees %s.", has_slots) == (
        "the cat voit %s.",
        ["%s had to be put back"],
    )


def test_lost_tags_go_around_the_translation_of_their_words():
    def translate(text):
        words = {"the": "le", "red": "rouge", "cat": "chat", "sees": "voit"}
        return " ".join(words[each] for each in re.findall("[a-z]{3,}", text)[::-1])

    assert through(translate, "the <b>red cat</b> sees", False)[0] == "voit <b>chat rouge</b> le"
    assert through(translate, "<i>the</i> red cat sees", True)[0] == "voit chat rouge <i>le</i>"


def test_an_invented_code_is_taken_out_of_a_plain_line_but_a_percentage_stays():
    assert through(lambda _: "le %s chat", "the cat") == (
        "le chat",
        ["an extra %s had to be taken out"],
    )
    assert through(lambda _: "%2 kedi", "2% cat") == ("%2 kedi", [])
    assert through(lambda _: "le %s chat", "the cat", keep_codes=False) == ("le %s chat", [])


def test_an_apostrophe_does_not_quote_a_messages_braces():
    line = "the {n, plural, other {cat # {x}}}"
    text, _ = through(lambda text: re.sub(r"\w+ ", "d'", text), line)
    assert text.replace(" ", "") == "d’{n,plural,other{d’#{x}}}"


def test_a_lone_tag_is_placed_by_the_model_but_never_inside_another_pair():
    line = "<p>the cat <b>sees. The dog</b> likes <i>red</i> today.</p>"
    assert through(str, line) == (line, [])

    def enclosing(text):
        return "\ufdd7 \ufdd6 The dog\ufdd9 likes\ufdda red." if "dog" in text else text

    assert through(enclosing, line)[0] == "<p>the cat <b>sees. <i>The dog likes</i></b> red.</p>"


def test_a_line_that_the_model_cannot_read_is_copied_exactly():
    assert untrained(True).best(["一个男人，坐！%s"])[0].text == "一个男人，坐！%s"


def test_in_capitals_an_unseen_word_and_a_term_keep_their_own():
    def segment(line, **how):
        [cut] = untrained(True)._segmenter(**how).cut([line])
        [own] = cut.passage.segments
        return own.marks.unmask(own.text)

    assert segment("THE CAT SEES ŁÓDŹ") == "The cat sees ŁÓDŹ"
    assert segment("THE CAT SEES RTKG", glossary={"RTKG": "a"}) == "The cat sees RTKG"


def test_quoted_syntax_in_a_message_stays_quoted():
    line = "{n, plural, one {a '{dog}' sees '#' cat} other {a '{'dog'}' #}}"
    assert through(lambda text: text.replace("'", ""), line) == (line, [])
