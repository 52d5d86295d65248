"""Filling in XLIFF files."""

import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reading import read_saved
from seqcore.base.errors import InputError
from seqcore.text.codes.syntax import parse
from seqmill.documents.formats import read_document
from seqmill.documents.xliff import XliffDocument
from seqmill.workflows.fill_document import fill_document
from untrained import untrained
from workspace import Workspace

REVIEW = 'state="needs-review-translation" state-qualifier="mt-suggestion"'
INLINE = '<g id="1">é <x id="2"/></g> <bpt id="3">&lt;b></bpt>{}<ept id="3">&lt;/b></ept>'
VERSION_1 = """<?xml version="1.0" encoding="{encoding}"?>
<!-- é <trans-unit> -->
<xliff version='1.2' xmlns="urn:oasis:names:tc:xliff:document:1.2">
 <file source-language="en" target-language="fr-FR" original="a>b"><body>
  <trans-unit id="1">
   <source>one &amp; two&#xB;</source>{new}
   <alt-trans><source>one</source><target/></alt-trans>
  </trans-unit>
  <trans-unit id="2"><source>{inline}</source>{empty}</trans-unit>
  <trans-unit id="3"><source>one</source><target state="new">un</target></trans-unit>
  <group translate="no"><trans-unit id="4"><source>one</source></trans-unit></group>
  <trans-unit id="5" approved="yes"><source>one</source><target/></trans-unit>
  <trans-unit id="6"><source>one. two.</source><seg-source><mrk mtype="seg" mid="1">one.</mrk> \
<mrk mtype="seg" mid="2">two.</mrk></seg-source><target{state}><mrk mtype="seg" mid="1">Un.</mrk> \
{segment}</target></trans-unit>
  <trans-unit id="7"><source><![CDATA[<b>one</b>]]> <mrk mtype="protected">two</mrk></source>\
{protected}</trans-unit>
 </body></file>
 <file source-language="en" target-language="de"><body>
  <trans-unit id="1"><source>one</source></trans-unit>
 </body></file>
</xliff>"""
VERSION_2 = """<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0"
 version="2.0" srcLang="en"{language}>
<x:file id="f"><x:unit id="1"><x:segment{state}><x:source>one <x:pc id="1">two</x:pc></x:source>\
{target}</x:segment><x:ignorable><x:source> </x:source></x:ignorable></x:unit>
<x:unit id="2" translate="no"><x:segment><x:source>one</x:source></x:segment></x:unit>
</x:file></x:xliff>"""


def filled(space, content):
    gaps, fill = read_document(str(space.write("in.xlf", content)), "utf-8").gaps(("en", "fr"))
    texts = [gap.line for gap in gaps]
    assert not any(parse(each).problem for each in texts)
    translated = (re.sub("one|two", lambda word: f"{word[0].upper()}→", each) for each in texts)
    return fill(list(translated)).content


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n"), ("iso-8859-1", "\n")]
)
def test_version_1_gains_its_targets_and_keeps_every_other_byte(tmp_path, encoding, newline):
    def saved(**parts):
        text = VERSION_1.format(encoding=encoding, inline=INLINE.format("one"), **parts)
        return text.replace("\n", newline).encode(encoding, "xmlcharrefreplace")

    space, segment = Workspace(tmp_path), '<mrk mtype="seg" mid="2"'
    before = saved(
        new="", empty="<target state='new' />", state="", segment=f"{segment}/>", protected=""
    )
    after = saved(
        new=f"\n   <target {REVIEW}>ONE→ &amp; TWO→     </target>",
        empty=f"<target {REVIEW}>{INLINE.format('ONE→')}</target>",
        state=f" {REVIEW}",
        segment=f"{segment}>TWO→.</mrk>",
        protected=f"<target {REVIEW}>&lt;b&gt;ONE→&lt;/b&gt; "
        '<mrk mtype="protected">two</mrk></target>',
    )
    assert filled(space, before) == after == filled(space, after)
    assert [row[2:] for row in read_saved(space, "a.xlf", after) if row[1] == "kept"] == [
        ("one", "un")
    ]


def test_version_2_is_marked_so_that_no_job_trains_on_it_before_a_review(tmp_path):
    space, target = Workspace(tmp_path), '<x:target>ONE→ <x:pc id="1">TWO→</x:pc></x:target>'
    state = ' state="translated" subState="seqmill:needs-review"'
    after = VERSION_2.format(language=' trgLang="fr"', state=state, target=target)
    assert filled(space, VERSION_2.format(language="", state="", target="")).decode() == after
    assert read_saved(space, "a.xlf", after)[0][1] == "fuzzy"
    assert read_saved(space, "b.xlf", after.replace('"translated"', '"reviewed"'))[0][1] == "kept"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("<xliff>\n<file>", "in.xlf:2: the XML is not well-formed"),
        ('<!DOCTYPE x [<!ENTITY a "b">]><xliff/>', "entity"),
        ("<html/>", "<html>"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(tmp_path, content, expected):
    with pytest.raises(InputError, match=expected):
        filled(Workspace(tmp_path), content)


def document(*units):
    body = "".join(
        f"<trans-unit{more}><source>{text}</source></trans-unit>" for text, more in units
    )
    return XliffDocument(f"<xliff><file><body>{body}</body></file></xliff>".encode(), "utf-8")


def test_locked_units_and_protected_spans_are_left_and_angulars_tags_are_a_pair():
    spans = 'a <sm id="1" translate="no"/>big <x/> dog<em startRef="1"/> runs'
    angular = '<x id="START_BOLD_TEXT_1"/>red<x id="CLOSE_BOLD_TEXT"/> dog'
    units = (spans, ""), (angular, ""), ("a", ' mq:locked="locked"')
    protected, paired = document(*units).gaps(("en", "fr")).texts
    assert (re.findall("[a-z]+", protected.line), protected.shown(protected.line)) == (
        ["a", "runs"],
        spans,
    )
    assert [each.kind.name for each in parse(paired.line).codes] == ["OPENING", "CLOSING"]
    segment = '<mrk mtype="seg" mid="1">a</mrk>'
    more = f"<seg-source>{segment}</seg-source>"
    more += '<sdl:seg-defs><sdl:seg id="1" locked="true"/></sdl:seg-defs>'
    assert not document((f"a</source>{more}<source>", "")).gaps(("en", "fr")).texts


PARTS = [
    "the cat.",
    "A dog",
    "{",
    "}",
    "&lt;b&gt;",
    "&lt;/b&gt;",
    "&lt;!--",
    "--&gt;",
    "%s",
    "\n",
    "<x/>",
]
PARTS += [
    "{n, plural, other {",
    "}}",
    "www.a.org",
    "&lt;a href='",
    "'&gt;",
    "\U00100000",
    '<bpt id="1"/>',
]
SOURCES = st.recursive(
    st.lists(st.sampled_from(PARTS), min_size=1, max_size=3).map(" ".join),
    lambda inner: st.lists(inner | inner.map("<g>{}</g>".format), min_size=1, max_size=3).map(
        "".join
    ),
    max_leaves=5,
)


@pytest.mark.parametrize("learns_codes", [False, True])
@settings(max_examples=10)
@given(st.lists(SOURCES.filter(str.strip), min_size=8, max_size=8))
def test_whatever_the_text_and_the_model_each_target_has_its_sources_elements(learns_codes, texts):
    content = fill_document("a", document(*((x, "") for x in texts)), untrained(learns_codes), {})
    for source, target in ElementTree.fromstring(content).iter("trans-unit"):
        tags = [sorted(each.tag for each in side.iterfind(".//*")) for side in (source, target)]
        assert tags[0] == tags[1]
