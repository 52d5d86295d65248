"""Filling in gettext catalogues. msgfmt and polib judge the result."""

import difflib
import re
import shutil
import subprocess

import polib
import pytest

from seqmill.documents.po import PoDocument

HEADER = """\
# A comment on the whole file.
msgid ""
msgstr ""
"Project-Id-Version: a\\n"
"Language: {language}\\n"
"Content-Type: text/plain; charset={charset}\\n"
"Plural-Forms: {plurals}\\n"
"""
RUSSIAN = (
    "nplurals=3; plural=(n%10==1 && n%100!=11 ? 0 : "
    "n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2);"
)
BODY = r"""
#. A note
#: a.c:1   a.c:2
#, c-format
msgid ""
"Open %s in "
"\"%d\"\n"
msgstr ""

msgid   "Done"
msgstr  "Kept "

#, fuzzy
#| msgid "Old"
msgid "Unsure"
msgstr "Kept too"

#| msgid "Older"
msgctxt "menu"
msgid "  Two\tcolumns\nand lines. "
msgstr ""
""

#, c-format
msgid "One file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

#, fuzzy
#~ msgid "Gone"
#~ msgstr ""

msgid "Last"
msgstr "" """.rstrip()


def catalogue(language="de", charset="UTF-8", plurals="nplurals=2; plural=(n != 1);", body=BODY):
    return HEADER.format(language=language, charset=charset, plurals=plurals) + body


def filled(content, write=lambda line: f"é{line}", language="de"):
    gaps, fill = PoDocument(content, "utf-8").gaps(("en", language))
    return fill([write(gap.line) for gap in gaps])


def checked(content, folder):
    if not shutil.which("msgfmt"):
        pytest.skip("needs gettext")
    (path := folder / "out.po").write_bytes(content)
    command = ["msgfmt", "--check", "--use-fuzzy", "-o", folder / "out.mo", path]
    outcome = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert outcome.returncode == 0, outcome.stderr
    return {each.msgid: each for each in polib.pofile(str(path))}


@pytest.mark.parametrize(("charset", "newline"), [("UTF-8", "\n"), ("ISO-8859-1", "\r\n")])
def test_only_empty_entries_change_and_they_become_fuzzy(tmp_path, charset, newline):
    before = catalogue(charset=charset).replace("\n", newline).encode(charset)
    content, unfilled = filled(before)
    entries = checked(content, tmp_path)
    assert not unfilled
    assert {
        key: (each.msgstr or each.msgstr_plural, each.fuzzy) for key, each in entries.items()
    } == {
        'Open %s in "%d"\n': ('éOpen %s in "%d"\n', True),
        "Done": ("Kept ", False),
        "Unsure": ("Kept too", True),
        "  Two\tcolumns\nand lines. ": ("  éTwo\tcolumns\nand lines. ", True),
        "One file": ({0: "éOne file", 1: "é%d files"}, True),
        "Gone": ({}, True),
        "Last": ("éLast", True),
    }
    old, new = (each.decode(charset).split(newline) for each in (before, content))
    removed = {line[2:] for line in difflib.ndiff(old, new) if line[0] == "-"}
    assert removed <= {"#, c-format", 'msgstr ""', '""', 'msgstr[0] ""', 'msgstr[1] ""'}
    assert not any("\n" in line for line in new)
    assert filled(content).content == content


@pytest.mark.parametrize(
    ("language", "plurals", "forms"),
    [
        ("ru", RUSSIAN, ["%d files"] * 3),
        ("fr", "nplurals=2; plural=(n > 1);", ["One file", "%d files"]),
        ("ja", "nplurals=1; plural=0;", ["%d files"]),
        ("pl", "nplurals=INTEGER; plural=EXPRESSION;", ["One file", "%d files", "%d files"]),
    ],
)
def test_every_plural_form_of_the_language_is_filled(tmp_path, language, plurals, forms):
    content, _ = filled(catalogue(language, plurals=plurals).encode(), str, language)
    assert list(checked(content, tmp_path)["One file"].msgstr_plural.values()) == forms


@pytest.mark.parametrize("text", [catalogue("", "CHARSET"), catalogue(charset="ASCII"), BODY])
def test_a_template_or_a_file_with_no_header_gets_what_msgfmt_needs(tmp_path, text):
    assert checked(filled(text.encode()).content, tmp_path)["Last"].msgstr == "éLast"


def test_a_stray_percent_sign_is_escaped_and_what_cannot_be_written_stays_empty(tmp_path):
    entries = checked(filled(catalogue().encode(), lambda x: f"5 % der {x}").content, tmp_path)
    assert (entries["One file"].msgstr_plural[1], entries["Last"].msgstr) == (
        "5 %% der %d files",
        "5 % der Last",
    )
    before = catalogue(charset="ISO-8859-1").encode()
    content, unfilled = filled(before, lambda line: f"„{line}")
    assert (content, all("msgconv" in why for why in unfilled.values())) == (before, True)
    assert (
        checked(filled(before, lambda line: f"ẞ{line}").content, tmp_path)["Last"].msgstr
        == "SSLast"
    )
    content, unfilled = filled(
        catalogue().encode(), lambda line: line.encode("ascii", "ignore").decode()
    )
    assert list(unfilled) == [0, 1, 2, 3]
    assert not checked(content, tmp_path)["One file"].fuzzy


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("c", "5%ld dogs and 0%o or %lsfish, 100%% %<PRIu64>"),
        ("python", "%(user.name)s has %(a-b)d dogs"),
        ("java-printf", "%,d dogs in %tY"),
        ("gcc-internal", "%qs has %<cats%>"),
        ("boost", "%2% dogs of %1%"),
        ("qt-plural", "%Ln dogs"),
        ("kde", "2%1 dogs"),
        ("sh", "a$b dogs in ${HOME}"),
        ("lisp", "~A has ~D dogs~%"),
    ],
)
def test_the_model_never_sees_a_directive_of_any_format(tmp_path, flag, text):
    def write(line):
        assert not re.search("[%$~]", line)
        return line.replace("dogs", "Hunde")

    body = f'\n#, {flag}-format\nmsgid "{text}"\nmsgstr ""\n'
    content, _ = filled(catalogue(body=body).encode(), write)
    assert checked(content, tmp_path)[text].msgstr == text.replace("dogs", "Hunde")


def test_credits_stay_empty_and_a_header_without_its_last_line_end_stays_whole(tmp_path):
    header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8"\n'
    content, _ = filled(f'{header}\nmsgid "translator-credits"\nmsgstr ""\n{BODY}'.encode())
    assert not checked(content, tmp_path)["translator-credits"].msgstr
    assert b'charset=UTF-8\\n"\n"Plural-Forms: ' in content
