"""The perplexity of a translator's references under an n-gram model of its training targets.

The model comes from a bounded sample, so one task estimates it for a corpus of any size.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from seqcore.counted.ngram.config import NgramConfig, NgramModelConfig
from seqcore.counted.ngram.weights import write_model
from seqcore.inference.model_folder import WEIGHTS_FILE, ModelSettings
from seqcore.metrics.sums import add_up
from seqcore.metrics.table import metrics_of
from seqmill.engine.runner import Runner, Step
from seqmill.stages.encode.stage import read_ids
from seqmill.stages.evaluate.corpus_sample import CorpusSample
from seqmill.stages.evaluate.scoring import ROWS_TO_MEASURE, RowBatch, map_batches
from seqmill.stages.evaluate.set_scores import write_metrics
from seqmill.stages.evaluate.stored_model import StoredModel
from seqmill.stages.scored_sets import DirectedSet
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import StoredFolder, UnitMetadata, local_paths

_SUMS = "sums.json"


def estimate(
    folder: Path, sample: StoredFolder, vocabularies: Vocabularies, config: NgramConfig
) -> None:
    size = len(vocabularies.load_with_own_ids()[-1].vocabulary)
    write_model(folder / WEIGHTS_FILE, read_ids(sample.path)[-1], size, config)


def measure(folder: Path, model: StoredModel, rows: RowBatch) -> None:
    (folder / _SUMS).write_text(json.dumps(model.open(use_gpu=False).measure(rows.raw_sides())))


def score(folder: Path, slices: Sequence[StoredFolder]) -> UnitMetadata:
    sums = add_up(json.loads((path / _SUMS).read_bytes()) for path in local_paths(slices))
    return write_metrics(folder, {"ngram_perplexity": metrics_of(sums)["perplexity"]})


ESTIMATE = Step("evaluate.baseline_model", 1, estimate)
MEASURE = Step("evaluate.baseline", 1, measure)
SCORE = Step("evaluate.baseline_score", 1, score)


def run(
    runner: Runner,
    sets: Sequence[DirectedSet],
    translator: StoredModel,
    sample: CorpusSample,
    config: NgramConfig,
) -> list[StoredFolder]:
    unit = runner.one(
        ESTIMATE, sample=sample.unit, vocabularies=translator.vocabularies, config=config
    )
    settings = ModelSettings(
        task="lm",
        languages=translator.settings.languages[-1:],
        clean=translator.settings.clean,
        tokenizer=translator.settings.tokenizer,
        model=NgramModelConfig(**asdict(config)),
    )
    model = StoredModel(settings, translator.vocabularies, unit.file(WEIGHTS_FILE))
    by_set = map_batches(runner, MEASURE, sets, ROWS_TO_MEASURE, lambda _: {"model": model})
    return runner.map(SCORE, [{"slices": batches} for batches in by_set])
