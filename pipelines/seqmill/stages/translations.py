"""Evaluating a translator: translate each set in slices (map), then score each set (reduce)."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import pyarrow as pa

from seqcore.scoring import EvaluateConfig, Scores, d2l_bleu, score_tokenized, score_translations
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.splitters import WordSplitter
from seqcore.text.tokenizer import split_words
from seqcore.text.words import text_array
from seqmill.job import Job
from seqmill.runner import Runner, Step
from seqmill.stages.clean import EvalSet
from seqmill.stages.slices import Model, Slice, map_slices
from seqmill.store import Facts, Output, Unkeyed
from seqmill.tables import read_table, write_table

_TRANSLATIONS = "translations.arrow"
_LOSS = "loss.json"
OUTPUT = "output.txt"
SAMPLES = "samples.json"
_ROWS_PER_SLICE = 500
_SAMPLE_ROWS = 25


def translate(folder: Path, model: Model, rows: Slice, use_gpu: bool) -> None:
    translator = model.open(use_gpu)
    sources, references = rows.raw_sides()
    columns = {"source": sources, "reference": references, "output": translator.translate(sources)}
    schema = pa.schema([(name, pa.large_string()) for name in columns])
    write_table(folder / _TRANSLATIONS, pa.table(columns, schema))
    (folder / _LOSS).write_text(json.dumps(translator.log_loss(sources, references)))


def _mean_d2l_bleu(outputs: list[str], references: list[str], lowercase: bool, order: int) -> float:
    """On the tokens of the `word` rule, which is the book's."""
    words = (
        clean(text_array(each), CleanConfig(lowercase=lowercase)) for each in (outputs, references)
    )
    written, wanted = (
        split_words(each, WordSplitter(), ()).to_lists().to_pylist() for each in words
    )
    return fmean(d2l_bleu(*pair, order) for pair in zip(written, wanted, strict=True))


def score(
    folder: Path, slices: Sequence[Output], language: str, lowercase: bool, config: EvaluateConfig
) -> Facts:
    from seqcore.training.loss import perplexity

    table = pa.concat_tables(read_table(each.path / _TRANSLATIONS) for each in slices)
    outputs = table["output"].to_pylist()
    scored = outputs, table["reference"].to_pylist(), language, lowercase
    scores = score_translations(*scored)
    more = score_tokenized(*scored) if config.tokenized_bleu else Scores({}, {})
    if config.d2l_bleu:
        more.values["d2l_bleu"] = _mean_d2l_bleu(*scored[:2], lowercase, config.d2l_bleu)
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


def run(job: Job, runner: Runner, sets: Sequence[EvalSet], model: Model) -> list[Output]:
    use_gpu = job.may_use_gpu
    shared = {"model": model, "use_gpu": Unkeyed(use_gpu)}
    by_set = map_slices(runner, TRANSLATE, sets, _ROWS_PER_SLICE, shared, use_gpu)
    how = {"language": job.languages[1], "lowercase": job.clean.lowercase, "config": job.evaluate}
    return runner.map(SCORE, [how | {"slices": slices} for slices in by_set])
