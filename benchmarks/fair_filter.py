"""How many professional translations the "web" preset keeps in each language, and how fast."""

import argparse
import lzma
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.corpus import read_lines
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import Words, text_array
from seqcore.text.filters.config import FILTER_PRESETS, FilterConfig
from seqcore.text.filters.reasons import Reason, count_reasons, mark_dropped
from seqcore.text.filters.row_measures import letter_hashes
from seqcore.text.filters.rules import RuleInput, apply_rules

_WEB = FilterConfig(**FILTER_PRESETS["web"])
# The variants of English are copies, and NTREX's Burmese is in Zawgyi, not in standard Unicode.
LEFT_OUT = ("eng", "eng-GB", "eng-IN", "eng-US", "mya")


def read_ntrex(path: Path) -> dict[str, list[str]]:
    """Read a table that has a column for each language, under its code."""
    lines = lzma.decompress(path.read_bytes()).decode().removesuffix("\n").split("\n")
    columns = zip(*(line.split("\t") for line in lines), strict=True)
    return {code: rows for code, *rows in columns}


def _cleaned(texts: Sequence[Sequence[str]]) -> list[Words]:
    return [clean(text_array(each), CleanConfig()) for each in texts]


def drop_reasons(texts: Sequence[Sequence[str]], languages: Sequence[str]) -> np.ndarray:
    """Return each row's reason under the preset, near-duplicates included."""
    sides, reasons = _cleaned(texts), np.zeros(len(texts[0]), np.uint8)
    apply_rules(RuleInput(sides, languages), _WEB, reasons)
    hashes = np.concatenate(list(map(letter_hashes, sides)))
    is_repeat = np.ones(len(reasons), bool)
    is_repeat[np.unique(hashes, axis=1, return_index=True)[1]] = False
    mark_dropped(reasons, is_repeat, Reason.NEAR_DUPLICATE)
    return reasons


def _print_shares(path: Path) -> None:
    table = read_ntrex(path)
    by_language = {
        c: drop_reasons([table["eng"], table[c]], ("eng", c)) for c in table if c not in LEFT_OUT
    }
    shares = {code: np.mean(reasons == Reason.KEPT) for code, reasons in by_language.items()}
    for code in sorted(shares, key=shares.__getitem__, reverse=True):
        print(f"{code:10}{shares[code]:7.1%}  {count_reasons(by_language[code])}")
    enough = sum(each >= 0.95 for each in shares.values())
    print(f"{enough} of {len(shares)} languages keep 95%. Mean: {np.mean([*shares.values()]):.1%}.")
    french = drop_reasons([table["eng"], table["fra"]], ("en", "de"))
    print(f"French under de: {np.mean(french != Reason.KEPT):.1%} dropped.")


def _print_speed(files: Sequence[Path], languages: Sequence[str]) -> None:
    sides = _cleaned(list(map(read_lines, files)))
    for round_ in ("first, which loads the identifier", "second", "third"):
        reasons, started = np.zeros(len(sides[0]), np.uint8), time.process_time()
        apply_rules(RuleInput(sides, languages), _WEB, reasons)
        speed = len(reasons) / (time.process_time() - started)
        print(f"{speed:,.0f} rows per CPU second ({round_}); {count_reasons(reasons)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("languages").add_argument("table", type=Path, help="ntrex.tsv.xz")
    speed = commands.add_parser("speed")
    speed.add_argument("files", type=Path, nargs=2, help="line-aligned")
    speed.add_argument("languages", nargs=2)
    options = parser.parse_args()
    if options.command == "languages":
        _print_shares(options.table)
    else:
        _print_speed(options.files, options.languages)


if __name__ == "__main__":
    main()
