"""The table of all metrics. A new metric is one more line in `METRICS`."""

from collections.abc import Mapping

from seqcore.metrics import d2l_bleu, labels, likelihood, sacrebleu_metrics, wrong_language
from seqcore.metrics.metric import Metric, TextMetric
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


def metrics_of(sums: Mapping[str, float]) -> dict[str, float]:
    """Return the value of every metric that these statistics are enough for."""
    values = ((name, metric.value(sums)) for name, metric in METRICS.items())
    return {name: value for name, value in values if value is not None}


def text_metrics(config: EvaluateConfig | None = None) -> list[TextMetric]:
    """Return the metrics that a translator gets. With no `config`, those that are always on."""
    switches = vars(config or EvaluateConfig())
    return [
        metric
        for name, metric in METRICS.items()
        if isinstance(metric, TextMetric) and switches.get(name, True)
    ]
