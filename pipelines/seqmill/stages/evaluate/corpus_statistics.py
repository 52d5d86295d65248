"""Statistics of a corpus: its most frequent n-grams, and its words' counts by rank (Zipf)."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from seqcore.tokenizers.special_tokens import BOS, EOS
from seqmill.base.json_values import JsonDict
from seqmill.engine.exchange import Parts
from seqmill.engine.runner import Step
from seqmill.stages.evaluate.zipf import Points, read_points
from seqmill.stages.ngram.top_ngrams import read_merged
from seqmill.stages.vocab.vocabularies import Vocabularies

TOP_NGRAMS = "top-ngrams.json"
ZIPF_PLOT, ZIPF_POINTS = "zipf.png", "zipf.json"
_NGRAMS_LISTED = 25  # Of each order.


def _plot(path: Path, points: Sequence[Points], languages: Sequence[str]) -> None:
    from matplotlib.figure import Figure  # Slow to import.

    figure = Figure(figsize=(6, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    for ranks, counts in points:
        axes.loglog(ranks, counts)
    axes.set(title="Words of the training rows", xlabel="rank", ylabel="count")
    for label in axes.legend(axes.lines, languages).get_texts():
        label.set_parse_math(False)
    figure.savefig(path, metadata={"Software": None})


def _top_ngrams(
    ngrams: Parts, vocabularies: Vocabularies, languages: Sequence[str]
) -> Iterator[JsonDict]:
    tokenizers = vocabularies.load_with_own_ids()
    for (side, order), ranking in sorted(read_merged(ngrams).items()):
        tokens = tokenizers[side].vocabulary.tokens
        rows = (row for row in ranking.tolist() if row[:-1] not in ([BOS], [EOS]))
        for *ids, count in islice(rows, _NGRAMS_LISTED):
            text = " ".join(tokens[index] for index in ids)
            yield {"language": languages[side], "order": order, "ngram": text, "count": count}


def describe(
    folder: Path, ngrams: Parts, words: Parts, vocabularies: Vocabularies, languages: Sequence[str]
) -> None:
    """Write the statistics, from the counts of frequent n-grams and the words' counts of counts."""
    (folder / TOP_NGRAMS).write_text(json.dumps(list(_top_ngrams(ngrams, vocabularies, languages))))
    points = read_points(words, len(languages))
    (folder / ZIPF_POINTS).write_text(json.dumps(points))
    _plot(folder / ZIPF_PLOT, points, languages)


DESCRIBE = Step("evaluate.statistics", 2, describe)
