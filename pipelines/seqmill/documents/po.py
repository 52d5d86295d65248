"""Fills in the empty entries of a gettext catalogue, and marks them fuzzy."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from io import BytesIO

import polib
from babel.core import UnknownLocaleError
from babel.messages.plurals import get_plural

from seqcore.text.codes.matching import mismatches
from seqcore.text.directions import Direction
from seqcore.text.languages import base_code
from seqmill.documents.interface import Edit, FilledFile, Gap, edited
from seqmill.sources.base.lines import is_utf8
from seqmill.sources.formats.po import parse_catalogue, plural_rule

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_KEYWORD = re.compile(r'\s*(msg\w+(?:\[\d+\])?)?\s*"(.*)"\s*')
_UNREAD_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*\\[0-7ax]")
_PRINTF_FLAG = re.compile(
    r"(?:possible-)?(c|objc|python|php|perl|awk|javascript|lua|ruby|go)-format"
)
_BRACE_FLAG = re.compile(r"(?:python-brace|csharp|java|c\+\+|rust)-format")
_SPECIFIER = (
    r"%(?:\d+\$|\(\w+\)|<\w+>)?[-+#'0]*[\d*]*(?:\.[\d*]+)?[hlLzjt]*(?:<\w+>|\{\w+\}|[a-zA-Z@%])"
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

    def has_flag(self, pattern: re.Pattern[str] | str) -> bool:
        flags = self.flags[1].split(",") if self.flags else []
        return any(re.fullmatch(pattern, each.strip()) for each in flags)

    @property
    def translations(self) -> list[str]:
        return [keyword for keyword in self.strings if keyword.startswith("msgstr")]


def _entries(text: str) -> Iterator[_Entry]:
    """Find each entry's place in the text, which polib does not tell. Skip obsolete entries."""
    entry, flags, previous, keyword = None, None, None, ""
    for number, line in enumerate(_LINE.finditer(text), 1):
        start = line.start() + line[0].startswith("\ufeff")
        if not (string := _KEYWORD.fullmatch(text, start, line.end())):
            flags = re.compile(r"\s*#,(.*?)\s*$").match(text, start, line.end()) or flags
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


def _for_printf(source: str, translation: str) -> str | None:
    """Escape any stray %. Return None unless the specifiers are then those of the source."""
    wanted = re.findall(_SPECIFIER, source)
    own = sorted({*wanted, "%%"}, key=len, reverse=True)
    text = re.sub("|".join([*map(re.escape, own), "%"]), lambda x: x[0].ljust(2, "%"), translation)
    found = re.findall(_SPECIFIER, text)
    unnumbered = (
        [x for x in each if not re.match(r"%(%|\d+\$|[(<{])", x)] for each in (wanted, found)
    )
    is_same = {*wanted, "%%"} == {*found, "%%"} and next(unnumbered) == next(unnumbered)
    return text if is_same else None


class PoDocument:
    def __init__(self, content: bytes, encoding: str) -> None:
        catalogue, _ = parse_catalogue(BytesIO(content), encoding)
        self._header = {key.casefold(): value for key, value in catalogue.metadata.items()}
        self._encoding = catalogue.encoding if is_utf8(encoding) else encoding
        # A template has no charset yet, and ASCII is UTF-8 already.
        self._is_ascii = codecs.lookup(self._encoding).name == "ascii"
        self._text = content.decode(self._encoding)
        self._newline = "\r\n" if "\r\n" in self._text else "\n"
        self._entries = list(_entries(self._text))
        self.languages = (
            self._header.get("x-source-language") or None,
            self._header.get("language") or None,
        )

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

    def _empty(self, language: str) -> list[tuple[_Entry, dict[str, Gap]]]:
        forms = list(map(plural_rule(self._plural_forms(language)), _COUNTS))
        sources = ((x, self._sources(x, forms)) for x in self._entries if x["msgid"].strip())
        return [(x, {k: Gap(x.line, text) for k, text in own.items()}) for x, own in sources if own]

    def gaps(self, direction: Direction) -> list[Gap]:
        return [gap for _, own in self._empty(direction[1]) for gap in own.values()]

    def _string(self, keyword: str, text: str) -> str:
        lines = [f'"{polib.escape(line)}"' for line in _LINE.findall(text)]
        return f"{keyword} " + self._newline.join(['""'] * (len(lines) != 1) + lines)

    def _checked(self, entry: _Entry, gap: Gap, text: str) -> tuple[str, str | None]:
        """Return the translation as the entry needs it, and why it cannot be written, if so."""
        if _UNREAD_ESCAPE.search(entry.strings["msgid"] + entry.strings.get("msgid_plural", "")):
            return text, "it has a numeric escape or \\a, which seqmill does not read"
        if entry.has_flag(_PRINTF_FLAG):
            if (escaped := _for_printf(gap.text, text)) is None:
                return text, "its format specifiers could not be kept"
            text = escaped
        if entry.has_flag(_BRACE_FLAG) and any(text.count(x) != gap.text.count(x) for x in "{}"):
            return text, "its braces could not be kept"
        if (
            text.encode(self._encoding, "ignore").decode(self._encoding).lstrip("\ufeff") != text
            and not self._is_ascii
        ):
            return text, f"{self._encoding} cannot spell its translation. Run msgconv -t UTF-8"
        return text, None

    def _entry_edits(self, entry: _Entry, texts: dict[str, str], forms: int) -> Iterator[Edit]:
        if not entry.flags:
            yield Edit(entry.flags_at, entry.flags_at, f"#, fuzzy{self._newline}")
        elif not entry.has_flag("fuzzy"):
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
                new += "" if count else f"{name}: {value}\n"
        if header and new != old:
            yield Edit(*header.spans["msgstr"], self._string("msgstr", new))
        elif not header:
            at = int(self._text.startswith("\ufeff"))
            yield Edit(
                at, at, self._newline.join(['msgid ""', self._string("msgstr", new), "", ""])
            )

    def filled(self, direction: Direction, translations: Sequence[str]) -> FilledFile:
        language, in_order = direction[1], iter(translations)
        forms = max(map(plural_rule(self._plural_forms(language)), _COUNTS)) + 1
        edits, unfilled, has_plurals = list[Edit](), dict[Gap, str](), False
        for entry, gaps in self._empty(language):
            checked = {key: self._checked(entry, gap, next(in_order)) for key, gap in gaps.items()}
            if why := {gaps[key]: problem for key, (_, problem) in checked.items() if problem}:
                unfilled |= dict.fromkeys(gaps.values(), next(iter(why.values())))
                continue
            edits += self._entry_edits(
                entry, {key: text for key, (text, _) in checked.items()}, forms
            )
            has_plurals |= bool(entry["msgid_plural"])
        header = list(self._header_edits(language, has_plurals)) if edits else []
        text = edited(self._text, [*header, *edits])
        return FilledFile(text.encode("utf-8" if self._is_ascii else self._encoding), unfilled)
