"""The table of all metrics. A new metric is one more line in `METRICS`."""

from collections.abc import Mapping
from functools import cache

from seqcore.metrics import d2l_bleu, labels, likelihood, sacrebleu_metrics, wrong_language
from seqcore.metrics.metric import Metric, TextMetric, ratio
from seqcore.metrics.sums import Sums
from seqcore.metrics.translation import EvaluateConfig

# Scores are stored in this order.
METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        likelihood.PERPLEXITY,
        likelihood.PERPLEXITY_WITHOUT_OOV,
        likelihood.BITS_PER_CHARACTER,
        likelihood.NGRAM_PERPLEXITY,
        sacrebleu_metrics.BLEU,
        sacrebleu_metrics.CHRF,
        sacrebleu_metrics.CHRF_PLUS_PLUS,
        sacrebleu_metrics.TER,
        sacrebleu_metrics.TOKENIZED_BLEU,
        wrong_language.WRONG_LANGUAGE,
        labels.ACCURACY,
        labels.OOV_ACCURACY,
        labels.NEXT_SENTENCE_ACCURACY,
        likelihood.OOV_RATE,
        likelihood.SOURCE_OOV_RATE,
        likelihood.TARGET_OOV_RATE,
        likelihood.LOSS,
        d2l_bleu.D2L_BLEU,
        labels.F1,
        labels.SPAN_F1,
    )
}


# A user's metric is the mean of a number for each row, and is better when higher. So its name and
# its statistics say all about it, and a report needs no job to show it.
_OWN_TOTAL, _OWN_ROWS = "own_total:", "own_rows:"
# These names stand beside those of metrics, in a set's scores and in its summary.
_NOT_METRICS = (
    *("overlap", "overlap_kept", "lines", "min_words", "max_words", "by_length", "intervals"),
    *("signature", "signatures", "faults", "faulty_lines"),
)


def is_own_metric(name: str) -> bool:
    return name not in METRICS and name not in _NOT_METRICS


def own_sums(name: str, value: float) -> Sums:
    """Return the statistics of a row that has this value under a user's metric."""
    return {_OWN_TOTAL + name: value, _OWN_ROWS + name: 1}


@cache
def _own_metric(name: str) -> Metric:
    mean = ratio(_OWN_TOTAL + name, _OWN_ROWS + name)
    return Metric(name, name, mean, number_format=".4f", progress_format=name + " {:.4f}")


def metric_named(name: str) -> Metric:
    """Return one of seqmill's metrics, or else a user's."""
    return METRICS.get(name) or _own_metric(name)


def metrics_of(sums: Mapping[str, float]) -> dict[str, float]:
    """Return the value of every metric that these statistics are enough for."""
    own = (key.removeprefix(_OWN_TOTAL) for key in sums if key.startswith(_OWN_TOTAL))
    values = ((name, metric_named(name).value(sums)) for name in (*METRICS, *own))
    return {name: value for name, value in values if value is not None}


def text_metrics(config: EvaluateConfig | None = None) -> list[TextMetric]:
    """Return the metrics that a translator gets. With no `config`, those that are always on."""
    switches = vars(config or EvaluateConfig())
    return [
        metric
        for name, metric in METRICS.items()
        if isinstance(metric, TextMetric) and switches.get(name, True)
    ]
