"""Lines with inline codes, and a check of their translations that shares no code with seqmill."""

import re
from collections import Counter
from xml.etree import ElementTree

from hypothesis import strategies as st

WORDS = ["the cat", "sees", "a dog", "The girl", "likes", "red", "MY CAR", "today.", "Go!", "and,"]
UNNUMBERED = ["%s", "%d", "%.2f"]
OTHERS = [
    "{name}",
    "{{ n }}",
    "%(a)s",
    "%1",
    "https://a.org/B?c=1",
    "me@x.org",
    "<br/>",
    "🎉",
    "北京",
]
TAGS = ["b", "i", 'a href="x"', "p"]
_CODE = re.compile("|".join([*map(re.escape, UNNUMBERED + OTHERS), r'</?[abip](?: href="x")?>']))


def _tagged(tag, parts):
    return f"<{tag}>{' '.join(parts)}</{tag[0]}>"


def _message(one, other):
    return f"{{n, plural, one {{{one}}} other {{# {other}}}}}"


_LEAVES = st.sampled_from(2 * WORDS + UNNUMBERED + OTHERS)
_PARTS = st.recursive(
    _LEAVES,
    lambda inner: st.builds(_tagged, st.sampled_from(TAGS), st.lists(inner, max_size=3)),
    max_leaves=5,
)
_MESSAGES = st.builds(_message, st.sampled_from(WORDS), st.sampled_from(WORDS))
lines = st.lists(st.one_of(_PARTS, _PARTS, _PARTS, _MESSAGES), min_size=1, max_size=8).map(" ".join)


def assert_legal(source, output):
    given, written = _CODE.findall(source), _CODE.findall(output)
    assert Counter(written) == Counter(given), (source, output)
    in_order = ([each for each in side if each in UNNUMBERED] for side in (given, written))
    assert next(in_order) == next(in_order), (source, output)
    ElementTree.fromstring(f"<x>{''.join(each for each in written if each[0] == '<')}</x>")
    frame = r"\{n, plural, one \{[^{}#]*\} other \{[^{}#]*#[^{}#]*\}\}"
    assert len(re.findall(frame, output)) == len(re.findall(frame, source)), (source, output)
    assert not re.search("[\ufdd0-\ufdef\U000f0000-\U0010ffff]", output)
