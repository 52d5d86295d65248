"""The command `evaluate`: scores any system's output, or a translator, against references."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import regex

from seqcore.backends.direction import WantedDirection
from seqcore.base.errors import InputError
from seqcore.base.paths import File
from seqcore.inference.translator import Translator
from seqcore.metrics.error_analysis import by_length, faulty_lines, flagged_lines
from seqcore.metrics.own_metric import OwnMetric
from seqcore.metrics.sacrebleu_metrics import why_no_ter
from seqcore.metrics.scoring import signatures, text_sums
from seqcore.metrics.significance import RowSums, intervals
from seqcore.metrics.sums import Sums, add_up, repair_sums
from seqcore.metrics.table import metrics_of
from seqcore.metrics.translation import EvaluateConfig, Scorer, Translations, usual_tokenizer
from seqcore.text.scripts import ANY_UNSPACED
from seqmill.base.json_values import JsonDict
from seqmill.base.progress import counting_rows, working
from seqmill.config.scores import check_own_metric
from seqmill.engine.user_code import find_code
from seqmill.sources.whole_files import read_lines
from seqmill.stages.job_code import load_metric, metric_signature
from seqmill.store import StoreAddress
from seqmill.workflows.models import open_named

log = logging.getLogger(__name__)


def _read_aligned(paths: Sequence[File], encoding: str) -> list[list[str]]:
    texts = [read_lines(os.fspath(each), encoding) for each in paths]
    for path, lines in zip(paths, texts, strict=True):
        if len(lines) != len(texts[0]):
            raise InputError(
                f"{paths[0]} has {len(texts[0])} lines but {path} has {len(lines)}. They need the "
                "same number, blank ones included."
            )
    return texts


def _load_translator(model: File, store: StoreAddress, direction: WantedDirection) -> Translator:
    loaded = open_named(model, store, direction)
    if not isinstance(loaded, Translator):
        raise InputError(
            f"{model} is {loaded.title}, and `evaluate` scores translations. To measure it, list "
            "the file in its job's data.test."
        )
    return loaded


def _warn_if_unspaced(texts: Translations) -> None:
    scorer, sample = texts.scorer, "".join(texts.references[0][:200])
    is_unspaced = 2 * len(regex.findall(ANY_UNSPACED, sample)) > len(sample)
    if is_unspaced and not scorer.tokenizer and usual_tokenizer(scorer.language) == "13a":
        log.warning(
            "The references have no spaces between words, but %r is split at spaces, so BLEU means "
            "little. Check --language (zh, ja, th…), or give --tokenizer char.",
            scorer.language,
        )


def _own_metrics(functions: Mapping[str, str]) -> list[tuple[OwnMetric, str]]:
    """Import each metric, from the working folder if it is not installed. Add its signature."""
    metrics = []
    for name, path in functions.items():
        check_own_metric(name, path)
        if code := find_code([path], "."):
            metrics.append((load_metric(name, code), metric_signature(code)))
    return metrics


def _score(
    texts: Translations,
    sources: list[str] | None,
    own: Sequence[tuple[OwnMetric, str]],
    file: File,
    repairs: Sequence[Sums],
) -> JsonDict:
    _warn_if_unspaced(texts)
    if texts.config.ter and (problem := why_no_ter(texts)):
        log.warning("TER is left out. %s", problem)
        texts = replace(texts, config=replace(texts.config, ter=False))
    rows = text_sums(texts)
    signed = signatures(texts.scorer, texts.config, len(texts.references))
    for metric, signature in own:
        columns = sources or [], texts.outputs, texts.references[0]
        further = metric.row_sums(columns, lambda row: f"{file}:{row + 1}")
        rows = [old | new for old, new in zip(rows, further, strict=True)]
        signed[metric.name] = signature
    faults = (
        faulty_lines(texts.outputs, texts.references, sources)
        | flagged_lines(rows)
        | flagged_lines(repairs)
    )
    return metrics_of(add_up(rows)) | {
        "signature": signed["bleu"],
        "signatures": signed,
        "intervals": {name: list(ends) for name, ends in intervals(RowSums.of(rows)).items()},
        "lines": len(rows),
        "by_length": by_length(sources or texts.references[0], rows),
        "faults": {name: len(lines) for name, lines in faults.items()},
        "faulty_lines": faults,
    }


@working("evaluate")
def evaluate(
    model: File | None = None,
    *,
    ref: File | Sequence[File],
    hyp: File | None = None,
    source: File | None = None,
    language: str | None = None,
    lowercase: bool | None = None,
    tokenizer: str | None = None,
    ter: bool = True,
    chrf_plus_plus: bool = False,
    beam: int | None = None,
    encoding: str = "utf-8",
    store: StoreAddress = None,
    source_language: str | None = None,
    target_language: str | None = None,
    prompt: str | None = None,
    metrics: Mapping[str, str] | None = None,
) -> JsonDict:
    """Score the file `hyp`, or what `model` writes for `source`. Return what `--json` prints."""
    refs = [ref] if isinstance(ref, str | os.PathLike) else list(ref)
    if not refs or (model is None) == (hyp is None) or (model and not source):
        raise InputError("Give --ref, and either --hyp or a model with --source.")
    language = language or target_language
    if hyp and not language:
        raise InputError("--hyp needs its --language, such as de or zh.")
    if hyp and beam:
        raise InputError("--beam is for a model, and --hyp is translated already.")
    if metrics and not source:
        raise InputError("--metric needs --source, since its function gets the sources too.")
    own = _own_metrics(metrics or {})
    texts = _read_aligned([*filter(None, (hyp, source)), *refs], encoding)
    references, sources = texts[-len(refs) :], texts[-len(refs) - 1] if source else None
    for path, lines in zip(refs, references, strict=True):
        if not any(map(str.strip, lines)):
            raise InputError(f"{path} has no text. Give the reference translations.")
    config = EvaluateConfig(ter=ter, chrf_plus_plus=chrf_plus_plus)
    repairs: list[Sums] = []
    if model is None:
        outputs, scorer = texts[0], Scorer(str(language), bool(lowercase), tokenizer)
    else:
        translator = _load_translator(
            model, store, WantedDirection(source_language, target_language, prompt, language)
        )
        settings = translator.settings
        config = replace(config, wrong_language=len(translator.directions) > 1)
        scorer = Scorer.for_model(language or settings.languages[1], settings.clean, tokenizer)
        if lowercase is not None:
            scorer = replace(scorer, lowercase=lowercase)
        scorer.require_usable()
        with counting_rows("translate", len(texts[0])):
            best = translator.best(texts[0], beam=beam)
        outputs, repairs = [x.text for x in best], [repair_sums(bool(x.repairs)) for x in best]
    return _score(
        Translations(outputs, references, scorer, config), sources, own, source or "", repairs
    )
