"""Statistics of a corpus: its most frequent n-grams, and its words' counts by rank (Zipf)."""

import json
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from seqcore.counted.ngram.counting import ranked_ngrams
from seqcore.tokenizers.special_tokens import BOS, EOS
from seqmill.base.json_values import JsonDict
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table
from seqmill.stages.clean import Cleaned
from seqmill.stages.ngram.stage import level_files, read_levels
from seqmill.stages.train.result import Trained
from seqmill.stages.vocab import stage as vocab
from seqmill.stages.vocab.stage import Vocabularies
from seqmill.store import StoredFolder, StoredPath

TOP_NGRAMS = "top-ngrams.json"
ZIPF_PLOT, ZIPF_POINTS = "zipf.png", "zipf.json"
_NGRAMS_LISTED = 25  # Of each order.
_PLOTTED_RANKS = 200


def zipf_points(counts: np.ndarray) -> list[list[int]]:
    """Return ranks that are evenly spread on a logarithmic axis, and the count at each."""
    counts = np.sort(counts[counts > 0])
    ranks = np.unique(np.geomspace(1, max(len(counts), 1), _PLOTTED_RANKS).round().astype(int))
    return [ranks.tolist(), counts[-ranks].tolist()] if len(counts) else [[], []]


def _plot(path: Path, points: Sequence[list[list[int]]], languages: Sequence[str]) -> None:
    from matplotlib.figure import Figure  # Slow to import.

    figure = Figure(figsize=(6, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    for ranks, counts in points:
        axes.loglog(ranks, counts)
    axes.set(title="Words of the training rows", xlabel="rank", ylabel="count")
    for label in axes.legend(axes.lines, languages).get_texts():
        label.set_parse_math(False)
    figure.savefig(path, metadata={"Software": None})


def describe(
    folder: Path,
    counts: Sequence[StoredFolder],
    words: Sequence[Sequence[StoredPath]],
    vocabularies: Vocabularies,
    languages: Sequence[str],
    order: int,
) -> None:
    """Write the statistics, from the counts of n-grams and each side's counts of words."""
    top: list[JsonDict] = []
    for side, (language, tokenizer) in enumerate(zip(languages, vocabularies.load(), strict=True)):
        parts = [read_levels(level_files(each, side, order)) for each in counts]
        for length in range(1, order + 1):
            ranked = ranked_ngrams(parts, length)
            ngrams = ((ids, count) for ids, count in ranked if ids not in ([BOS], [EOS]))
            for ids, count in islice(ngrams, _NGRAMS_LISTED):
                text = " ".join(tokenizer.vocabulary.tokens[index] for index in ids)
                top.append({"language": language, "order": length, "ngram": text, "count": count})
    (folder / TOP_NGRAMS).write_text(json.dumps(top))
    points = [
        zipf_points(np.concatenate([read_table(each.path)["count"].to_numpy() for each in side]))
        for side in words
    ]
    (folder / ZIPF_POINTS).write_text(json.dumps(points))
    _plot(folder / ZIPF_PLOT, points, languages)


COUNT = Step("evaluate.word_counts", 2, vocab.count)
ADD_UP = Step("evaluate.word_sums", 1, vocab.add_up)
DESCRIBE = Step("evaluate.statistics", 1, describe)


def count_words(
    runner: Runner, cleaned: Cleaned, trained: Trained, partitions: int | None
) -> list[list[StoredPath]]:
    """Return, for each side, the files with the counts of the training rows' words."""
    splittings, code = trained.vocabularies.word_splittings, trained.vocabularies.code
    calls = [{"kept": k, "splittings": splittings, "code": code} for k in trained.filtered.kept]
    counted = runner.map(COUNT, calls, cleaned.origins)
    sides = (vocab.side_counts(counted, [side]) for side in range(len(splittings)))
    return [vocab.sum_by_partition(runner, ADD_UP, s, partitions, cleaned.rows) for s in sides]
