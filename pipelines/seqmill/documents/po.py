"""Fills in the empty entries of a gettext catalogue, and marks them fuzzy."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO

import polib
from babel.core import UnknownLocaleError
from babel.messages.plurals import get_plural

from seqcore.text.codes.matching import mismatches
from seqcore.text.directions import Direction
from seqcore.text.languages import base_code
from seqmill.documents.format_strings import syntax_for
from seqmill.documents.interface import LOST_CODES, Edit, FilledFile, Gaps, edited, numbered_groups
from seqmill.documents.source_text import SourceText
from seqmill.sources.base.lines import is_utf8
from seqmill.sources.formats.po import header_fields, parse_catalogue, plural_rule, stated_languages

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_KEYWORD = re.compile(r'\s*(msg\w+(?:\[\d+\])?)?\s*"(.*)"\s*')
_FLAGS = re.compile(r"\s*#,(.*?)\s*$")
_UNREAD_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*\\[0-7ax]")
_BRACE_FLAGS = {f"{each}-format" for each in ("python-brace", "csharp", "java", "c++", "rust")}
# GNOME and KDE show these entries as the translators' names.
_CREDITS = (
    "translator-credits",
    "translator_credits",
    "NAME OF TRANSLATORS",
    "EMAIL OF TRANSLATORS",
)
_COUNTS = range(200)  # These reach every form of every language's rule.


@dataclass
class _Entry:
    line: int
    flags_at: int  # Where a new line of flags would go.
    flags: re.Match[str] | None
    strings: dict[str, str] = field(default_factory=dict)  # As they are written, by keyword.
    spans: dict[str, tuple[int, int]] = field(default_factory=dict)

    def __getitem__(self, keyword: str) -> str:
        return str(polib.unescape(self.strings.get(keyword, "")))

    @property
    def flag_names(self) -> set[str]:
        return {each.strip() for each in self.flags[1].split(",")} if self.flags else set()

    def source_text(self, text: str) -> SourceText:
        source = SourceText(self.line)
        return source.finish(syntax_for(self.flag_names).text_of(source, text))

    @property
    def translations(self) -> list[str]:
        return [keyword for keyword in self.strings if keyword.startswith("msgstr")]


_EmptyEntry = tuple[_Entry, dict[str, SourceText]]  # An entry and its gaps, by keyword.


def _entries(text: str) -> Iterator[_Entry]:
    """Find each entry's place in the text, which polib does not tell. Skip obsolete entries."""
    entry, flags, previous, keyword = None, None, None, ""
    for number, line in enumerate(_LINE.finditer(text), 1):
        start = line.start() + line[0].startswith("\ufeff")
        if not (string := _KEYWORD.fullmatch(text, start, line.end())):
            flags = _FLAGS.match(text, start, line.end()) or flags
            previous = previous or (start if line[0].startswith("#|") else None)
            if line[0].startswith("#~"):
                flags = previous = None
            continue
        keyword = string[1] or keyword
        if not entry or (entry.translations and not keyword.startswith("msgstr")):
            entry = _Entry(number, previous or start, flags)
            flags = previous = None
            yield entry
        entry.strings[keyword] = entry.strings.get(keyword, "") + string[2]
        entry.spans[keyword] = entry.spans.get(keyword, (start,))[0], string.end(2) + 1


def _usual_plural_forms(language: str) -> str:
    try:
        return get_plural(base_code(language)).plural_forms
    except (UnknownLocaleError, ValueError):
        return "nplurals=2; plural=(n != 1);"


class PoDocument:
    def __init__(self, content: bytes, encoding: str) -> None:
        catalogue, _ = parse_catalogue(BytesIO(content), encoding)
        self._header = header_fields(catalogue)
        self._encoding = catalogue.encoding if is_utf8(encoding) else encoding
        # A template has no charset yet, and ASCII is UTF-8 already.
        self._is_ascii = codecs.lookup(self._encoding).name == "ascii"
        self._text = content.decode(self._encoding)
        self._newline = "\r\n" if "\r\n" in self._text else "\n"
        self._entries = list(_entries(self._text))
        self.languages = stated_languages(self._header)

    def _plural_forms(self, language: str) -> str:
        stated = self._header.get("plural-forms", "")
        return stated if re.search(r"nplurals\s*=\s*\d", stated) else _usual_plural_forms(language)

    def _sources(self, entry: _Entry, forms: Sequence[int]) -> dict[str, str]:
        """Return the source text for each of the entry's keywords that is empty or missing."""
        one, many = entry["msgid"], entry["msgid_plural"]
        if not many:
            return {} if entry["msgstr"] else {"msgstr": one}
        # In Russian, the form for 1 is also that for 21, and so must show the number.
        is_only_for_one = forms.count(forms[1]) <= 2
        has_singular = is_only_for_one or (len(set(forms)) > 1 and not any(mismatches(many, one)))
        texts = {n: one if has_singular and n == forms[1] else many for n in range(max(forms) + 1)}
        return {f"msgstr[{n}]": text for n, text in texts.items() if not entry[f"msgstr[{n}]"]}

    def gaps(self, direction: Direction) -> Gaps:
        language = direction[1]
        forms = list(map(plural_rule(self._plural_forms(language)), _COUNTS))
        empty = [
            (entry, {keyword: entry.source_text(text) for keyword, text in sources.items()})
            for entry in self._entries
            if entry["msgid"].strip() and {entry["msgid"], entry["msgctxt"]}.isdisjoint(_CREDITS)
            if (sources := self._sources(entry, forms))
        ]
        texts = [gap for _, gaps in empty for gap in gaps.values()]
        return Gaps(texts, partial(self._filled, empty, language, max(forms) + 1))

    def _string(self, keyword: str, text: str) -> str:
        lines = [f'"{polib.escape(line)}"' for line in _LINE.findall(text)]
        return f"{keyword} " + self._newline.join(['""'] * (len(lines) != 1) + lines)

    def _can_spell(self, text: str) -> bool:
        return (
            self._is_ascii or text.encode(self._encoding, "ignore").decode(self._encoding) == text
        )

    def _checked(self, entry: _Entry, gap: SourceText, translation: str) -> tuple[str, str | None]:
        """Return the translation as the entry needs it, and why it cannot be written, if so."""
        if _UNREAD_ESCAPE.search(entry.strings["msgid"] + entry.strings.get("msgid_plural", "")):
            return "", "it has a numeric escape or \\a, which seqmill does not read"
        has_stray_brace = any(translation.count(x) != gap.line.count(x) for x in "{}")
        text = gap.restored(translation, syntax_for(entry.flag_names).escape)
        if text is None or (has_stray_brace and entry.flag_names & _BRACE_FLAGS):
            return "", LOST_CODES
        text = text if self._can_spell("ẞ") else text.replace("ẞ", "SS")
        if not self._can_spell(text):
            return "", f"{self._encoding} cannot spell its translation. Run msgconv -t UTF-8"
        return text, None

    def _entry_edits(self, entry: _Entry, texts: dict[str, str], forms: int) -> Iterator[Edit]:
        if not entry.flags:
            yield Edit(entry.flags_at, entry.flags_at, f"#, fuzzy{self._newline}")
        elif "fuzzy" not in entry.flag_names:
            yield Edit(entry.flags.start(1), entry.flags.start(1), " fuzzy,")
        end = entry.spans[entry.translations[-1]][1]
        for keyword, text in texts.items():
            string = self._string(keyword, text)
            if keyword in entry.spans:
                yield Edit(*entry.spans[keyword], string)
            else:
                yield Edit(end, end, self._newline + string)
        # A template has two forms, and Japanese needs only one.
        surplus = entry.translations[forms:] if entry["msgid_plural"] else []
        if surplus and not any(entry[each] for each in surplus):
            yield Edit(entry.spans[entry.translations[forms - 1]][1], end, "")

    def _header_edits(self, language: str, has_plurals: bool) -> Iterator[Edit]:
        """Complete only those fields that a template leaves open, and that msgfmt needs."""
        header = next(
            (x for x in self._entries if not x["msgid"] and "msgctxt" not in x.strings), None
        )
        old = new = header["msgstr"] if header else ""
        charset = re.search(r"charset=(?!CHARSET)\w", self._header.get("content-type", ""))
        encoding = "UTF-8" if self._is_ascii else self._encoding.upper()
        fields = {
            "Content-Type": (self._is_ascii or not charset) and f"text/plain; charset={encoding}",
            "Plural-Forms": has_plurals and self._plural_forms(language),
            "Language": not charset and not self.languages[1] and language.replace("-", "_"),
        }
        for name, value in fields.items():
            if value and value != self._header.get(name.casefold()):
                new, count = re.subn(rf"(?im)^{name}:.*$", f"{name}: {value}", new)
                if not count:
                    new = "".join(f"{line}\n" for line in [*new.splitlines(), f"{name}: {value}"])
        if header and new != old:
            yield Edit(*header.spans["msgstr"], self._string("msgstr", new))
        elif not header:
            at = int(self._text.startswith("\ufeff"))
            yield Edit(
                at, at, self._newline.join(['msgid ""', self._string("msgstr", new), "", ""])
            )

    def _filled(
        self, empty: Sequence[_EmptyEntry], language: str, forms: int, translations: Sequence[str]
    ) -> FilledFile:
        edits, unfilled, has_plurals = list[Edit](), dict[int, str](), False
        groups = numbered_groups(translations, (len(gaps) for _, gaps in empty))
        for (entry, gaps), numbered in zip(empty, groups, strict=True):
            pairs = zip(gaps.items(), numbered.values(), strict=True)
            checked = {key: self._checked(entry, gap, text) for (key, gap), text in pairs}
            if why := next(filter(None, (problem for _, problem in checked.values())), None):
                unfilled |= dict.fromkeys(numbered, why)
                continue
            texts = {key: text for key, (text, _) in checked.items()}
            edits += self._entry_edits(entry, texts, forms)
            has_plurals |= bool(entry["msgid_plural"])
        header = list(self._header_edits(language, has_plurals)) if edits else []
        text = edited(self._text, [*header, *edits])
        return FilledFile(text.encode("utf-8" if self._is_ascii else self._encoding), unfilled)
