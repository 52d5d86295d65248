"""What a corpus is like: its most frequent n-grams, and how words' counts fall with rank."""

import json
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from seqcore.counted.ngram.counting import ranked
from seqcore.tokenizers.special_tokens import BOS, EOS
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table
from seqmill.stages.clean import Cleaned
from seqmill.stages.filter.stage import Filtered
from seqmill.stages.ngram.stage import level_files, read_levels
from seqmill.stages.vocab import stage as vocab
from seqmill.stages.vocab.stage import Vocabularies
from seqmill.store import Output, Stored, UnitMetadata

TOP_NGRAMS = "top-ngrams.json"
ZIPF_PLOT, ZIPF_POINTS = "zipf.png", "zipf.json"
_TOP = 25
_POINTS = 200


def zipf_points(counts: np.ndarray) -> list[list[int]]:
    """Return ranks that are evenly spread on a logarithmic axis, and the count at each."""
    counts = np.sort(counts[counts > 0])
    ranks = np.unique(np.geomspace(1, max(len(counts), 1), _POINTS).round().astype(int))
    return [ranks.tolist(), counts[-ranks].tolist()] if len(counts) else [[], []]


def _plot(path: Path, points: Sequence[list[list[int]]], languages: Sequence[str]) -> None:
    from matplotlib.figure import Figure  # Slow to import.

    figure = Figure(figsize=(6, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    for each in points:
        axes.loglog(*each)
    axes.set(title="Words of the training rows", xlabel="rank", ylabel="count")
    for label in axes.legend(axes.lines, languages).get_texts():
        label.set_parse_math(False)
    figure.savefig(path, metadata={"Software": None})


def describe(
    folder: Path,
    counts: Sequence[Output],
    words: Sequence[Sequence[Stored]],
    vocabularies: Vocabularies,
    languages: Sequence[str],
    order: int,
) -> None:
    top: list[UnitMetadata] = []
    for side, (language, tokenizer) in enumerate(zip(languages, vocabularies.load(), strict=True)):
        parts = [read_levels(level_files(each, side, order)) for each in counts]
        for length in range(1, order + 1):
            ngrams = (each for each in ranked(parts, length) if each[0] not in ([BOS], [EOS]))
            for ids, count in islice(ngrams, _TOP):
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


def run(
    job: Job,
    runner: Runner,
    cleaned: Cleaned,
    filtered: Filtered,
    counts: Sequence[Output],
    vocabularies: Vocabularies,
) -> Output:
    how = {"splittings": vocabularies.word_splittings, "code": vocabularies.code}
    counted = runner.map(COUNT, [{"kept": kept, **how} for kept in filtered.kept], cleaned.origins)
    words = [
        vocab.sum_by_partition(
            runner, ADD_UP, vocab.side_counts(counted, [side]), job.data.partitions, cleaned.rows
        )
        for side in range(len(job.languages))
    ]
    about = {"languages": job.languages, "order": job.ngram.order}
    return runner.one(DESCRIBE, counts=counts, words=words, vocabularies=vocabularies, **about)
