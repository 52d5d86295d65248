"""Cutting a line into sentences. The sentencex library proposes the cuts, and a few are refused."""

from collections.abc import Sequence
from itertools import pairwise

import regex
import sentencex

from seqcore.text.languages import base_code

# sentencex misses the Khmer full stop, and takes the Burmese comma and genitive for full stops.
_MISREAD_MARKS = str.maketrans("។၊၏", "।,က")
_AMHARIC_TYPED_STOP = "፡፡"
# It crashes on a wide or no-break space between a capital and a full stop.
_ODD_SPACES = regex.compile(r"[^\S ]")
_QUOTES = regex.compile(r"[\"“”«»\p{Ps}\p{Pe}]|(?<!\w)['‘’]|['‘’](?!\w)")
# sentencex never cuts inside quotes or brackets, where a long speech has many sentences. Those of
# at least this many bytes are cut apart, and titles and exclamations are not.
_SHORTEST_QUOTED = 16
_CLOSERS = regex.compile(
    r"(?:[\"'\p{Pe}\p{Pf}\p{Cf}]|(?<![。！？])\p{Pi}|\s[\p{Pe}»](?!\S)|</\w+>)*+"
)
_MARKUP = regex.compile(r"\{(?:[^{}]++|\{[^{}]*+\})*+\}|</?\w[^<>]*+>")
_LETTER = regex.compile(r"\p{L}")
_CJK = r"[\p{Han}\p{Hiragana}\p{Katakana}]"

# Each of these matches at a cut that is wrong.
_FALSE_ENDS = [
    # With no space after it, the mark is inside a URL, a file's name or an abbreviation.
    rf"(?<=[.!?…;:][\p{{P}}\p{{S}}\p{{Cf}}]*|>)(?<![。！？]\p{{P}}*|{_CJK}[.!?]+\p{{P}}*)(?=\S)",
    # In text that has capitals, a small letter follows an abbreviation, an ordinal or a quotation.
    r"(?<=\p{Lu}.{0,300}?(?:\b(?:\w{1,3}|\d+)\.|\.\.|[\"'\p{Pi}\p{Pf}\p{Pe}]))\s+\p{Ll}",
    # A comma shows that the sentence goes on.
    r"\s*[\"'\p{Pf}]?\s*[,;，、]",
    # Japanese goes on with its verb of saying.
    r"(?<=[」』])(?:と|って)",
]
_INITIAL = r"(?<=(?<![\w'’°])(?!\p{Hangul}|\p{Han})[\p{Lu}\p{Lo}]\p{M}*\.)"
_GERMAN_ORDINAL = (
    r"(?<=\b(?i:d(?:er|ie|as|e[mns])|(?:[dms]?ein|ihr|unser)(?:e[mnrs]?)?"
    r"|[ai]m|vom|zu[mr]|beim|ins|und|bis) \d{1,3}\.)"
)
_FALSE_END = regex.compile("|".join([*_FALSE_ENDS, _INITIAL]))
_FALSE_END_BY_LANGUAGE = {
    "en": regex.compile("|".join(_FALSE_ENDS)),  # sentencex knows English initials itself.
    "de": regex.compile("|".join([*_FALSE_ENDS, _INITIAL, _GERMAN_ORDINAL])),
}


# Ordinary words that sentencex takes for abbreviations, as "me." for Maine. Before a capital,
# they end a sentence.
_PLAIN_WORDS = {
    "en": "me|OK|no|ill|art|May|may|sec|con|fed|miss|ID",
    "de": "mich|mag|Art|Bart",
    "es": "no|bien",
    "fr": "vol|art|sec",
    "it": "ore|te",
    "nl": "me|top|ver",
}
# Abbreviations that it lacks in some languages: those before a number, and then any.
_BEFORE_A_NUMBER = r"(?i:approx|ca|vol|nr|kl|fig|abb|tab|tel|pp|max|min)(?=\. ?\d)"
_ABBREVIATION = regex.compile(rf"\b({_BEFORE_A_NUMBER}|Ms|inkl|exkl|zzgl|ggf|evtl|vgl)\.")


class SentenceSplitter:
    """For any language tag. One that sentencex does not know gets its general rules."""

    def __init__(self, language: str) -> None:
        self._language = base_code(language)
        self._false_end = _FALSE_END_BY_LANGUAGE.get(self._language, _FALSE_END)
        words = _PLAIN_WORDS.get(self._language, "(?!)")
        self._plain_word = regex.compile(rf"\b(?:{words})(?=\.\W* \W*\p{{Lu}})")

    def _ends(self, shown: str, line: str) -> list[int]:
        """Return where each sentence but the last ends in the line, after its closing quotes.

        sentencex is shown a text of the same length. Only places are taken from it, never text.
        """
        found = sentencex.get_sentence_boundaries(self._language, shown)[:-1]
        marks = (each["start_index"] + len(each["text"].rstrip()) for each in found)
        return sorted({closers.end() for at in marks if (closers := _CLOSERS.match(line, at))})

    def _proposed(self, line: str) -> list[int]:
        shown = _ODD_SPACES.sub(" ", line)
        if ". " in shown:
            shown = _ABBREVIATION.sub(r"\1 ", shown)
            shown = self._plain_word.sub(lambda word: "x" * len(word[0]), shown)
        if not shown.isascii():
            shown = shown.translate(_MISREAD_MARKS).replace(_AMHARIC_TYPED_STOP, " ።")
        unquoted = _QUOTES.sub(" ", shown)
        ends = self._ends(unquoted, line)
        ends = [end for end in ends if not self._false_end.match(line, end)]
        if not ends or unquoted == shown:
            return ends
        outside_quotes = set(self._ends(shown, line))
        sizes = [len(line[a:b].strip().encode()) for a, b in pairwise([0, *ends, len(line)])]
        return [
            end
            for end, neighbours in zip(ends, pairwise(sizes), strict=True)
            if end in outside_quotes or min(neighbours) >= _SHORTEST_QUOTED
        ]

    def split(self, line: str, uncut: Sequence[tuple[int, int]] = ()) -> list[str]:
        """Return the sentences, which hold all of the line but the spaces between them.

        No cut falls inside a placeholder, a tag or one of the spans `uncut`. What has no letter,
        such as a list's number, stays with a sentence.
        """
        if not (ends := self._proposed(line)):
            return [line]
        spans = [*uncut, *(each.span() for each in _MARKUP.finditer(line))]
        inside = {place for start, end in spans for place in range(start + 1, end)}
        cuts, has_letter = [0], False
        for start, end in pairwise([0, *ends, len(line)]):
            if has_letter and start not in inside:
                cuts.append(start)
                has_letter = False
            has_letter = has_letter or bool(_LETTER.search(line, start, end))
        if not has_letter and len(cuts) > 1:
            cuts.pop()
        return [line[start:end].strip() for start, end in pairwise([*cuts, len(line)])]
