"""Evaluating language models and taggers: sums for each slice (map), and each set's metrics."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np

from seqcore.language_model import LanguageModel
from seqcore.likelihood import Likelihood
from seqcore.specials import UNK
from seqcore.tagger import Tagger
from seqcore.text.cleaning import CleanConfig, clean_each_word
from seqcore.text.words import text_array
from seqmill.runner import Runner, Step
from seqmill.stages.clean import EvalSet
from seqmill.stages.slices import Model, Slice, as_facts, map_slices
from seqmill.store import Facts, Output

_SUMS = "sums.json"
_ROWS_PER_SLICE = 20_000


def _tag(tagger: Tagger, lines: list[str], references: list[str]) -> Facts:
    wanted = clean_each_word(text_array(references), CleanConfig()).to_lists().flatten()
    found = [tag for tags in tagger.predict(lines) for tag in tags]
    is_right = np.array(found, object) == wanted.to_numpy(zero_copy_only=False)
    words = clean_each_word(text_array(lines), tagger.cleaning)
    is_unknown = tagger.vocabulary.ids(words.dictionary)[words.rows.values] == UNK
    counted = {
        "right": is_right.sum(),
        "right_oov": is_right[is_unknown].sum(),
    }
    return {name: int(count) for name, count in counted.items()}


def measure(folder: Path, model: Model, rows: Slice) -> None:
    opened, sides = (
        (model.settings, model.vocabularies.load()[-1], model.weights.path),
        rows.raw_sides(),
    )
    if model.settings.task == "tag":
        tagger = Tagger.open(*opened)
        sums = asdict(tagger.score(sides[0]).total) | _tag(tagger, sides[0], sides[1])
    else:
        sums = asdict(LanguageModel.open(*opened).score(sides[-1]).total)
    (folder / _SUMS).write_text(json.dumps(sums | {"words": sums["tokens"] - len(sides[0])}))


def add_up(folder: Path, slices: Sequence[Output], is_baseline: bool) -> Facts:
    sums = Counter[str]()
    for each in slices:
        sums.update(json.loads((each.path / _SUMS).read_bytes()))
    total = Likelihood(*(sums[each.name] for each in fields(Likelihood)))
    if is_baseline:
        return as_facts(folder, {"ngram_perplexity": total.perplexity})
    metrics = {
        "perplexity": total.perplexity,
        "perplexity_without_oov": total.perplexity_without_oov,
        "oov_rate": total.oov / max(sums["words"], 1),
    }
    if "right" in sums:
        metrics["accuracy"] = sums["right"] / max(sums["words"], 1)
        metrics |= {"oov_accuracy": sums["right_oov"] / total.oov} if total.oov else {}
    return as_facts(folder, metrics)


MEASURE = Step("evaluate.likelihood", 1, measure)
ADD_UP = Step("evaluate.sum", 1, add_up)


def run(
    runner: Runner, sets: Sequence[EvalSet], model: Model, is_baseline: bool = False
) -> list[Output]:
    by_set = map_slices(runner, MEASURE, sets, _ROWS_PER_SLICE, {"model": model})
    return runner.map(ADD_UP, [{"slices": each, "is_baseline": is_baseline} for each in by_set])
