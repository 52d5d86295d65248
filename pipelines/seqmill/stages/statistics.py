"""What a corpus is like: its most frequent n-grams, and how counts fall with rank."""

import json
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from seqcore.ngram.counting import ranked, unigram_counts
from seqcore.specials import SPECIAL_TOKENS
from seqmill.job import Job
from seqmill.runner import Runner, Step
from seqmill.stages.ngram import level_files, read_levels
from seqmill.stages.vocab import Vocabularies
from seqmill.store import Facts, Output

TOP_NGRAMS = "top-ngrams.json"
ZIPF = "zipf.json"
ZIPF_PLOT = "zipf.png"
_TOP = 25
_POINTS = 200


def _plot(path: Path, curves: Sequence[Facts]) -> None:
    from matplotlib.figure import Figure  # Slow to import.

    figure = Figure(figsize=(6, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    lines = [axes.loglog(each["ranks"], each["counts"])[0] for each in curves]
    axes.set(title="Tokens of the training rows", xlabel="rank", ylabel="count")
    for label in axes.legend(lines, [each["language"] for each in curves]).get_texts():
        label.set_parse_math(False)
    figure.savefig(path, metadata={"Software": None})


def describe(
    folder: Path,
    counts: Sequence[Output],
    vocabularies: Vocabularies,
    languages: Sequence[str],
    order: int,
) -> None:
    top: list[Facts] = []
    curves: list[Facts] = []
    for side, (language, tokenizer) in enumerate(zip(languages, vocabularies.load(), strict=True)):
        parts = [read_levels(level_files(each, side, order)) for each in counts]
        for length in range(1, order + 1):
            for ids, count in islice(ranked(parts, length), _TOP):
                text = " ".join(tokenizer.vocabulary.tokens[index] for index in ids)
                top.append({"language": language, "order": length, "ngram": text, "count": count})
        falling = np.trim_zeros(np.sort(unigram_counts(parts)[len(SPECIAL_TOKENS) :]))[::-1]
        ranks = np.unique(np.geomspace(1, len(falling) + 1, _POINTS).astype(int))[:-1]
        curves.append(
            {"language": language, "ranks": ranks.tolist(), "counts": falling[ranks - 1].tolist()}
        )
    (folder / TOP_NGRAMS).write_text(json.dumps(top))
    (folder / ZIPF).write_text(json.dumps(curves))
    _plot(folder / ZIPF_PLOT, curves)


DESCRIBE = Step("evaluate.statistics", 1, describe)


def run(job: Job, runner: Runner, counts: Sequence[Output], vocabularies: Vocabularies) -> Output:
    about = {"languages": job.languages, "order": job.ngram.order}
    return runner.one(DESCRIBE, counts=counts, vocabularies=vocabularies, **about)
