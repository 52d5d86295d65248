"""Splits a line into sentences with the sentencex library, and corrects its known mistakes."""

from collections.abc import Sequence
from itertools import pairwise

import regex
import sentencex

from seqcore.text.codes.syntax import parse
from seqcore.text.languages import base_code

# sentencex misses the Khmer full stop, and takes the Burmese comma and genitive for full stops.
_MISREAD_MARKS = str.maketrans("។၊၏", "।,က")
_AMHARIC_TYPED_STOP = "፡፡"
# sentencex crashes on a wide or no-break space between a capital and a full stop.
_ODD_SPACES = regex.compile(r"[^\S ]")
_QUOTES = regex.compile(r"[\"“”«»\p{Ps}\p{Pe}]|(?<!\w)['‘’]|['‘’](?!\w)")
# sentencex never cuts inside quotes or brackets, though a quoted speech may have many sentences.
# We cut there if both sentences have this many bytes, which leaves titles and exclamations whole.
_MIN_QUOTED_BYTES = 16
_CLOSERS = regex.compile(
    r"(?:[\"'\p{Pe}\p{Pf}\p{Cf}]|(?<![。！？])\p{Pi}|\s[\p{Pe}»](?!\S)|</\w+>)*+"
)
_LETTER = regex.compile(r"\p{L}")
# Most lines have no mark that could end a sentence, except as their last character.
_ONE_SENTENCE = regex.compile(r"[\p{L}\p{M}\p{Nd} ,'’-]*+[.!?。]?")
_CJK = r"[\p{Han}\p{Hiragana}\p{Katakana}]"

# Each of these patterns matches at a place that sentencex wrongly takes for the end of a sentence.
_FALSE_ENDS = [
    # With no space after it, the mark is inside a URL, a file's name or an abbreviation.
    rf"(?<=[.!?…;:][\p{{P}}\p{{S}}\p{{Cf}}]*|>)(?<![。！？]\p{{P}}*|{_CJK}[.!?]+\p{{P}}*)(?=\S)",
    # In text that has capitals, a small letter follows an abbreviation, an ordinal or a quotation.
    r"(?<=\p{Lu}.{0,300}?(?:\b(?:\w{1,3}|\d+)\.|\.\.|[\"'\p{Pi}\p{Pf}\p{Pe}]))\s+\p{Ll}",
    # A comma shows that the sentence goes on.
    r"\s*[\"'\p{Pf}]?\s*[,;，、]",
    # In Japanese, a quotation followed by a quoting particle is part of a longer sentence.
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
# Abbreviations that sentencex lacks in some languages. The first group counts only before a number.
_BEFORE_A_NUMBER = r"(?i:approx|ca|vol|nr|kl|fig|abb|tab|tel|pp|max|min)(?=\. ?\d)"
_ABBREVIATION = regex.compile(rf"\b({_BEFORE_A_NUMBER}|Ms|inkl|exkl|zzgl|ggf|evtl|vgl)\.")


class SentenceSplitter:
    """Splits text in one language. A language that sentencex does not know gets general rules."""

    def __init__(self, language: str) -> None:
        self._language = base_code(language)
        self._false_end = _FALSE_END_BY_LANGUAGE.get(self._language, _FALSE_END)
        words = _PLAIN_WORDS.get(self._language, "(?!)")
        self._plain_word = regex.compile(rf"\b(?:{words})(?=\.\W* \W*\p{{Lu}})")

    def _sentencex_ends(self, disguised: str, line: str) -> list[int]:
        """Return where each sentence but the last ends in the line, after its closing quotes.

        sentencex reads `disguised`, a copy of the line in which misleading characters are replaced
        one for one, so that the positions it finds hold for the line too.
        """
        sentences = sentencex.get_sentence_boundaries(self._language, disguised)[:-1]
        marks = (each["start_index"] + len(each["text"].rstrip()) for each in sentences)
        return sorted({closers.end() for at in marks if (closers := _CLOSERS.match(line, at))})

    def _candidate_ends(self, line: str) -> list[int]:
        disguised = _ODD_SPACES.sub(" ", line)
        if ". " in disguised:
            disguised = _ABBREVIATION.sub(r"\1 ", disguised)
            disguised = self._plain_word.sub(lambda word: "x" * len(word[0]), disguised)
        if not disguised.isascii():
            disguised = disguised.translate(_MISREAD_MARKS).replace(_AMHARIC_TYPED_STOP, " ።")
        unquoted = _QUOTES.sub(" ", disguised)
        ends = self._sentencex_ends(unquoted, line)
        ends = [end for end in ends if not self._false_end.match(line, end)]
        if not ends or unquoted == disguised:
            return ends
        outside_quotes = set(self._sentencex_ends(disguised, line))
        sizes = [len(line[a:b].strip().encode()) for a, b in pairwise([0, *ends, len(line)])]
        return [
            end
            for end, neighbours in zip(ends, pairwise(sizes), strict=True)
            if end in outside_quotes or min(neighbours) >= _MIN_QUOTED_BYTES
        ]

    def cuts(self, line: str, uncut: Sequence[tuple[int, int]] = ()) -> list[int]:
        """Return where each sentence but the last ends.

        No cut falls inside an inline code or one of the `uncut` spans. Text without letters, such
        as a list item's number, is joined to a neighbouring sentence.
        """
        if _ONE_SENTENCE.fullmatch(line) or not (ends := self._candidate_ends(line)):
            return []
        spans = [*uncut, *((each.start, each.end) for each in parse(line).codes)]
        inside = {place for start, end in spans for place in range(start + 1, end)}
        cuts, has_letter = [], False
        for start, end in pairwise([0, *ends, len(line)]):
            if has_letter and start not in inside:
                cuts.append(start)
                has_letter = False
            has_letter = has_letter or bool(_LETTER.search(line, start, end))
        return cuts if has_letter else cuts[:-1]

    def split(self, line: str, uncut: Sequence[tuple[int, int]] = ()) -> list[str]:
        """Return the line's sentences. Only the spaces between them are lost."""
        if not (cuts := self.cuts(line, uncut)):
            return [line]
        return [line[start:end].strip() for start, end in pairwise([0, *cuts, len(line)])]
