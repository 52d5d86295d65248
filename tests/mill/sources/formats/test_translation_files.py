"""XLIFF, TMX and gettext files as translation tools really write them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import formats as f
from reading import read_saved
from seqcore.base.errors import InputError
from seqmill.sources.base import lines
from workspace import Workspace


def read(folder, name, content, languages=("en", "fr")):
    (space := Workspace(folder)).write(name, content)
    return [row[1:] for row in space.job(name, languages=list(languages)).read()]


def unit(target="", own="", text="oui"):
    return f"<trans-unit {own}><source>yes</source><target {target}>{text}</target></trans-unit>"


def segment(own="", target="", text="oui"):
    return f"<segment {own}><source>yes</source><target {target}>{text}</target></segment>"


MARKED = '<mrk mtype="seg" mid="1">{}</mrk>'
HEADER = "Project-Id-Version: a 1.0\nContent-Type: text/plain; charset=UTF-8\n"
SEGMENTED = (
    f"{MARKED.format('oui')}</target><seg-source>{MARKED.format('yes')}</seg-source><target>"
)


@pytest.mark.parametrize(
    ("body", "fate"),
    [
        (unit(own='translate="no"'), "untranslated"),
        (f'<group translate="no"><group>{unit()}</group></group>', "untranslated"),
        ('<group translate="no">' + unit(own='translate="yes"') + "</group>", "kept"),
        (f'<group translate="no"></group>{unit()}', "kept"),
        (unit('state="needs-translation"'), "untranslated"),
        (unit('state="needs-l10n"'), "untranslated"),
        (unit('state="needs-translation"', text=SEGMENTED), "untranslated"),
        (unit('state="needs-review-translation"'), "kept"),
        (unit('state="new"'), "kept"),
        (unit('state="new"', text=" yes"), "untranslated"),
        (unit('state="translated"', text="yes"), "kept"),
        (unit('state-qualifier="fuzzy-match"'), "fuzzy"),
        (unit('state-qualifier="fuzzy-match" state="final"'), "kept"),
        (unit('state-qualifier="exact-match"'), "kept"),
        (unit(own='restype="x-gettext-domain-header"'), "untranslated"),
        (unit(text=HEADER), "untranslated"),
        (unit('xml:lang="de"'), "other_language"),
        (unit('xml:lang="de"', text=SEGMENTED), "other_language"),
        (unit().replace("<source>", '<source xml:lang="es">'), "other_language"),
        (unit('xml:lang="fr-CA"'), "kept"),
    ],
)
def test_an_xliff_1_unit_that_is_no_translation_is_dropped_and_counted(tmp_path, body, fate):
    rows = read(tmp_path, "a.xlf", f.xliff1([("a", "b")], more=body))
    assert [row[0] for row in rows] == ["kept", fate]


@pytest.mark.parametrize(
    ("file", "own", "body", "fate"),
    [
        ('translate="no"', "", segment(), "untranslated"),
        ('translate="no"', 'translate="yes"', segment(), "kept"),
        ("", 'translate="no"', segment(), "untranslated"),
        ("", "", segment('state="initial"'), "kept"),
        ("", "", segment('state="initial"', text="yes"), "untranslated"),
        ("", "", segment(target='xml:lang="de"'), "other_language"),
    ],
)
def test_an_xliff_2_segment_that_is_no_translation_is_dropped_and_counted(
    tmp_path, file, own, body, fate
):
    files = f"<file><unit>{segment()}</unit></file><file {file}><unit {own}>{body}</unit></file>"
    rows = read(tmp_path, "a.xlf", f'<xliff srcLang="en" trgLang="fr">{files}</xliff>')
    assert [row[0] for row in rows] == ["kept", fate]


def test_a_code_point_element_gives_its_character(tmp_path):
    pair = 'one<cp hex="000B"/>two', 'caf<mrk><cp hex="E9"/></mrk>'
    assert read(tmp_path, "a.xlf", f.xliff2([pair])) == [("kept", "one two", "café")]
    with pytest.raises(InputError, match=r"a\.xlf:1: the `hex`"):
        read(tmp_path, "a.xlf", f.xliff2([('<cp hex="no"/>', "b")]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *((f"one{each}two", "one two") for each in ("&#xB;", "&#11;", "&#x000c;", "\x0b", "&#9;")),
        *((f"on{each}e", "one") for each in ("&#x1;", "&#0;", "&#xFFFE;", "\x02", "\0")),
        ("&#233;&#xD83D;&#xDE00;&#x1F600;", "é😀😀"),
        ("&amp;#xB; &#60;&#xB;&#38;", "&#xB; < &"),
    ],
)
def test_a_character_that_xml_forbids_loses_no_unit(tmp_path, written, meant, encoding):
    memory = f.tmx([("a", "b"), (written, "ċ"), ("d", "e")]).encode(encoding)
    assert [row[1:] for row in read(tmp_path, "a.tmx", memory)] == [
        ("a", "b"),
        (meant, "ċ"),
        ("d", "e"),
    ]


@settings(max_examples=15)
@given(st.integers(40, 200))
def test_forbidden_characters_are_mended_wherever_a_block_ends(tmp_path_factory, block_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK_BYTES", block_bytes)
        rows = read(tmp_path_factory.mktemp("xml"), "a.tmx", f.tmx([("a&#xB;b", "c&#12;d")] * 5))
    assert rows == [("kept", "a b", "c d")] * 5


def test_a_memory_with_two_tags_for_norwegian_or_a_locale_for_serbian(tmp_path):
    units = [
        f.tmx([("yes", text)], ("en", tag)) for tag, text in (("no-NO", "ja"), ("nb-NO", "jo"))
    ]
    memory = units[0].removesuffix("</body></tmx>") + units[1].removeprefix("<tmx><body>")
    for language in ("no", "nb"):
        rows = read(tmp_path, "a.tmx", memory, ("en", language))
        assert rows == [("kept", "yes", "ja"), ("kept", "yes", "jo")]
    both = f.tmx([("yes", "ja", "jo")], ("en", "no-NO", "nb-NO"))
    assert read(tmp_path, "a.tmx", both, ("en", "no")) == [("kept", "yes", "ja")]
    assert read(tmp_path, "a.tmx", both, ("en", "nb")) == [("kept", "yes", "jo")]
    scripts = f.tmx([("yes", "да", "da")], ("en", "sr-Cyrl", "sr@latin"))
    assert read(tmp_path, "a.tmx", scripts, ("en", "sr-Latn")) == [("kept", "yes", "da")]
    catalogue = f.po([("yes", "da")], "Language: sr@latin\\n")
    assert read(tmp_path, "a.po", catalogue, ("en", "sr-Latn")) == [("kept", "yes", "da")]


@pytest.mark.parametrize(
    "last",
    [
        '#: a.c:1\nmsgctxt "menu"\nmsgid "Open"\nmsgstr "Ouvrir \\"ça\\" \\\\"',
        'msgid "file"\nmsgid_plural "files"\nmsgstr[0] "fichier"\nmsgstr[1] "fichiers"',
    ],
)
def test_a_catalogue_that_is_cut_anywhere_in_its_last_entry_is_refused(tmp_path, last):
    start = f.po([("a", "b")], "Plural-Forms: nplurals=2; plural=n>1;\\n", "\n").encode()
    whole = start + last.encode()
    for ending in (b"", b"\r\n", b"\n\n# vim: ft=po\n"):
        assert {row[0] for row in read(tmp_path, "a.po", whole + ending)} == {"kept"}
    for size in range(len(start) + 3, len(whole)):
        with pytest.raises(
            InputError, match=r"a\.po:\d+: (the file ends inside|this is not gettext)"
        ):
            read_saved(Workspace(tmp_path), "a.po", whole[:size])


def test_a_string_with_no_closing_quote_is_refused_at_its_line(tmp_path):
    with pytest.raises(InputError, match=r"a\.po:4: the line does not end with its closing quote"):
        read(tmp_path, "a.po", f.po([], more='msgid "a"\nmsgstr "bc\n\nmsgid "d"\nmsgstr "e"\n'))


def test_a_backslash_byte_inside_a_character_escapes_nothing(tmp_path):
    catalogue = f.po([("table", "表")], "Content-Type: text/plain; charset=Shift_JIS\\n")
    rows = read(tmp_path, "a.po", catalogue.encode("shift_jis"), ("en", "ja"))
    assert rows == [("kept", "table", "表")]
