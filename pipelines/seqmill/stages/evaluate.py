"""evaluate: translate each valid and test set in slices (map), then score each set (reduce)."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from seqcore.folder import WEIGHTS_FILE, ModelSettings
from seqcore.scoring import EvaluateConfig, Scores, score_tokenized, score_translations
from seqmill.job import Job
from seqmill.runner import Runner, Step
from seqmill.stages.clean import EvalSet
from seqmill.stages.filter import Filtered
from seqmill.stages.vocab import Vocabularies
from seqmill.store import Facts, Output, Stored, Unkeyed
from seqmill.tables import read_table, side_columns, write_table

_TRANSLATIONS = "translations.arrow"
_LOSS = "loss.json"
OUTPUT = "output.txt"
SAMPLES = "samples.json"
_ROWS_PER_SLICE = 500
_SAMPLE_ROWS = 25


@dataclass(frozen=True)
class Model:
    settings: ModelSettings
    vocabularies: Vocabularies
    weights: Stored


def translate(folder: Path, model: Model, rows: Stored, index: int, of: int, use_gpu: bool) -> None:
    import torch

    from seqcore.memory import keep_freed_memory
    from seqcore.translator import Translator, best_device

    keep_freed_memory()
    device = best_device() if use_gpu else torch.device("cpu")  # Ray hides no GPU from a task.
    translator = Translator(model.settings, model.vocabularies.load(), device)
    translator.load_weights(model.weights.path)
    table = read_table(rows.path)
    table = table[len(table) * index // of : len(table) * (index + 1) // of]
    sources, references = (side.to_pylist() for side in side_columns(table, "raw"))
    columns = {"source": sources, "reference": references, "output": translator.translate(sources)}
    schema = pa.schema([(name, pa.large_string()) for name in columns])
    write_table(folder / _TRANSLATIONS, pa.table(columns, schema))
    (folder / _LOSS).write_text(json.dumps(translator.log_loss(sources, references)))


def score(
    folder: Path, slices: Sequence[Output], language: str, lowercase: bool, config: EvaluateConfig
) -> Facts:
    from seqcore.training.loss import perplexity

    table = pa.concat_tables(read_table(each.path / _TRANSLATIONS) for each in slices)
    outputs = table["output"].to_pylist()
    scored = outputs, table["reference"].to_pylist(), language, lowercase
    scores = score_translations(*scored)
    more = score_tokenized(*scored) if config.tokenized_bleu else Scores({}, {})
    losses = [json.loads((each.path / _LOSS).read_bytes()) for each in slices]
    nll, tokens = map(sum, zip(*losses, strict=True))
    (folder / OUTPUT).write_bytes("".join(f"{line}\n" for line in outputs).encode())
    spread = list(range(0, len(table), math.ceil(len(table) / _SAMPLE_ROWS)))
    (folder / SAMPLES).write_text(json.dumps(table.take(spread).to_pylist()))
    return {
        "rows": len(table),
        "metrics": {"perplexity": perplexity(nll / tokens), **scores.values, **more.values},
        "signatures": scores.signatures | more.signatures,
    }


TRANSLATE = Step("evaluate.translate", 1, translate)
SCORE = Step("evaluate.score", 1, score)


def metrics_of(scores: Mapping[str, Output], fact: str = "metrics") -> dict[str, Any]:
    """Return each set's metrics, or their signatures, under names such as "valid.bleu"."""
    return {
        f"{name}.{metric}": value
        for name, scored in scores.items()
        for metric, value in scored.facts.get(fact, {}).items()
    }


def run(job: Job, runner: Runner, filtered: Filtered, model: Model) -> dict[str, Output]:
    """Return each set's scores. "valid" is all the valid rows, whatever their sources are named."""
    sets = [each for each in filtered.sets if each.name != "valid"]
    if valid := filtered.parts("valid"):
        sets.insert(0, EvalSet("valid", "valid", valid))
    use_gpu = job.train.device != "cpu"
    shared = {"model": model, "use_gpu": Unkeyed(use_gpu)}
    calls, owners = [], []
    for each in sets:
        for part in each.parts:
            of = math.ceil(part.about_rows / _ROWS_PER_SLICE)
            calls += [{**shared, "rows": part.rows, "index": i, "of": of} for i in range(of)]
            owners += [each.name] * of
    slices = runner.map(TRANSLATE, calls, use_gpu=use_gpu)
    calls = [
        {
            "slices": [s for s, owner in zip(slices, owners, strict=True) if owner == each.name],
            "language": job.languages[1],
            "lowercase": job.clean.lowercase,
            "config": job.evaluate,
        }
        for each in sets
    ]
    return dict(zip((each.name for each in sets), runner.map(SCORE, calls), strict=True))


def best_model(job: Job, vocabularies: Vocabularies, trained: Output) -> Model:
    return Model(job.model_settings, vocabularies, trained.file(WEIGHTS_FILE))
