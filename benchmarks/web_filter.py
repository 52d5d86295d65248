"""How well the "web" preset and OpusFilter keep the pairs that ParaCrawl's judges accepted."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpus import read_lines
from benchmarks.processes import measure_peer
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import text_array
from seqcore.text.filters.config import FILTER_PRESETS, FilterConfig
from seqcore.text.filters.reasons import Reason
from seqcore.text.filters.rules import RuleInput, apply_rules

_SCRIPTS = {"de": "Latin", "fr": "Latin", "es": "Latin", "bg": "Cyrillic"}
_LABEL_COLUMN = {"v3": 7, "v6": 5, "v7": 5}
GOOD = ("V", "F")  # Valid, and free translation.
NOISE = ("A", "L")  # Misaligned, and wrong language.


def judged(folder: Path, release: str, language: str) -> tuple[list[list[str]], np.ndarray]:
    rows = [line.split("\t") for line in read_lines(folder / f"{release}.en-{language}.tsv.gz")]
    return [row[2:4] for row in rows], np.array([row[_LABEL_COLUMN[release]] for row in rows])


def judged_sets(folder: Path, release: str) -> dict[str, tuple[list[list[str]], np.ndarray]]:
    """Return the pairs and labels of each language that the release has."""
    languages = [each for each in _SCRIPTS if (folder / f"{release}.en-{each}.tsv.gz").exists()]
    if not languages:
        raise SystemExit(f"{folder} has no file such as {release}.en-de.tsv.gz.")
    return {language: judged(folder, release, language) for language in languages}


def keeps(pairs: list[list[str]], language: str, rules: dict[str, Any]) -> np.ndarray:
    """Return which pairs pass the rules. Duplicates stay, as the judges saw each pair alone."""
    sides = [clean(text_array(side), CleanConfig()) for side in zip(*pairs, strict=True)]
    reasons = np.zeros(len(pairs), np.uint8)
    apply_rules(RuleInput(sides, ("en", language)), FilterConfig(**rules), reasons)
    kept: np.ndarray = reasons == Reason.KEPT
    return kept


def peer_keeps(pairs: list[list[str]], language: str, python: str) -> np.ndarray:
    """Use OpusFilter's counterpart of each rule, at its own default threshold where it has one."""
    filters = [
        {"LengthFilter": {"max_length": 250}},
        {"LengthRatioFilter": {}},
        {"LongWordFilter": {}},
        {"AlphabetRatioFilter": {"threshold": 0.5, "exclude_whitespace": True}},
        {
            "CharacterScoreFilter": {
                "scripts": ["Latin", _SCRIPTS[language]],
                "thresholds": [0.5, 0.5],
            }
        },
        {"SimilarityFilter": {}},
        {"NonZeroNumeralsFilter": {}},
        {"HtmlTagFilter": {}},
        {"RepetitionFilter": {}},
        {"Cld2Filter": {"languages": ["en", language]}},
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "judged.json").write_text(json.dumps({"pairs": pairs, "filters": filters}))
        return np.array(measure_peer(python, Path(folder), "judge").result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with files such as v7.en-de.tsv.gz")
    parser.add_argument("release", choices=_LABEL_COLUMN, help="v6 has German and French only")
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter with OpusFilter")
    options = parser.parse_args()
    sets = judged_sets(options.folder, options.release)
    labels = np.concatenate([each for _, each in sets.values()])
    pairs = [(each, language) for language, (each, _) in sets.items()]
    tools = {
        "no filter": [np.ones(len(labels), bool)],
        "seqmill, defaults": [keeps(*each, {}) for each in pairs],
        "seqmill, web": [keeps(*each, FILTER_PRESETS["web"]) for each in pairs],
    }
    if options.peers:
        tools["OpusFilter"] = [peer_keeps(*each, options.peers) for each in pairs]
    good, noise = np.isin(labels, GOOD), np.isin(labels, NOISE)
    print(f"{len(labels):,} pairs: {good.sum():,} good, {noise.sum():,} noise.")
    print(f"{'':20}{'precision':>10}{'recall':>10}{'F1':>10}{'noise dropped':>15}")
    for name, parts in tools.items():
        kept = np.concatenate(parts)
        precision, recall = good[kept].mean(), kept[good].mean()
        f1 = 2 * precision * recall / (precision + recall)
        print(f"{name:20}{precision:10.1%}{recall:10.1%}{f1:10.1%}{1 - kept[noise].mean():15.1%}")


if __name__ == "__main__":
    main()
