"""How well a translator keeps inline codes and capitals, and what that costs on plain text.

    python -m benchmarks.inline_codes MODEL SOURCE REFERENCE

Codes are checked by a simple pattern of this file's own, and not by seqmill's parser.
"""

import argparse
import re
import statistics
import time
from collections import Counter
from collections.abc import Sequence

import sacrebleu

import seqmill
from seqcore.inference.translator import Translator
from seqmill.sources.whole_files import read_lines

_SPECIFIER = r"(?<!\d)% ?[sdiu]\b"
_CODE = re.compile(
    rf"{_SPECIFIER}|%\(\w+\)[sd]|\{{\w*\}}|</?[A-Za-z][\w.-]*>|https?://[\w./-]*\w|[\w.]+@\w+\.\w+"
)
_ROUNDS = 7


def _codes(line: str) -> tuple[Counter[str], list[str]]:
    """Return a line's codes, and its unnumbered specifiers in order."""
    found = [each.replace(" ", "") for each in _CODE.findall(line)]
    return Counter(found), [each for each in found if re.fullmatch(_SPECIFIER, each)]


def _bleu(outputs: Sequence[str], references: Sequence[str], lowercase: bool = False) -> float:
    return float(
        sacrebleu.corpus_bleu(outputs, [references], lowercase=lowercase, force=True).score
    )


def _measure_codes(model: Translator, sources: list[str], references: list[str]) -> None:
    for keep_codes in (False, True):
        best = model.best(sources, keep_codes=keep_codes)
        legal = sum(_codes(x.text) == _codes(line) for x, line in zip(best, sources, strict=True))
        repaired, bleu = (
            sum(bool(x.repairs) for x in best),
            _bleu([x.text for x in best], references),
        )
        print(f"{keep_codes=}: of {len(sources)} lines with codes, {legal} are legal and", end=" ")
        print(f"{repaired} were repaired. BLEU {bleu:.2f}")


def _measure_plain(model: Translator, sources: list[str], references: list[str]) -> None:
    for keep_codes in (False, True):
        ordinary, capitals = (
            model.translate(lines, keep_codes=keep_codes)
            for lines in (sources, [line.upper() for line in sources])
        )
        blind = (f"{_bleu(each, references, lowercase=True):.2f}" for each in (ordinary, capitals))
        print(f"{keep_codes=}: BLEU of {len(sources)} plain lines", end=" ")
        print(f"{_bleu(ordinary, references):.2f}. Case-blind, and in capitals:", *blind)


def _seconds(model: Translator, sources: list[str], keep_codes: bool) -> float:
    start = time.perf_counter()
    model.translate(sources, keep_codes=keep_codes)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "source", "reference"):
        parser.add_argument(name)
    parser.add_argument("--only", choices=("codes", "plain", "speed"))
    options = parser.parse_args()
    model: Translator = seqmill.load_model(options.model)
    rows = list(
        zip(*(read_lines(x, "utf-8") for x in (options.source, options.reference)), strict=True)
    )
    coded, plain = ([x for x in rows if bool(_CODE.search(x[0])) == has] for has in (True, False))
    if coded and options.only in (None, "codes"):
        _measure_codes(model, *map(list, zip(*coded, strict=True)))
    sources, references = map(list, zip(*plain, strict=True))
    if options.only in (None, "plain"):
        _measure_plain(model, sources, references)
    if options.only in (None, "speed"):
        ratios = [
            _seconds(model, sources, True) / _seconds(model, sources, False) for _ in range(_ROUNDS)
        ]
        print(f"Plain lines take {statistics.median(ratios):.3f} times as long as without codes.")


if __name__ == "__main__":
    main()
