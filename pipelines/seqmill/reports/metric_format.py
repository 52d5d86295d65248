"""Scores and changes as people read them, on a terminal, a page or a card."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from seqcore.metrics import LOWER_IS_BETTER

TITLES = {
    "accuracy": "accuracy",
    "f1": "macro F1",
    "span_f1": "span F1",
    "next_sentence_accuracy": "next sentence",
    "loss": "loss",
    "oov_accuracy": "on unknown",
    "perplexity": "perplexity",
    "perplexity_without_oov": "without unknown",
    "bits_per_character": "bits/char",
    "oov_rate": "unknown",
    "ngram_perplexity": "n-gram perplexity",
    "bleu": "BLEU",
    "chrf": "chrF",
    "chrf_plus_plus": "chrF++",
    "ter": "TER",
    "tokenized_bleu": "tokenized BLEU",
    "d2l_bleu": "D2L BLEU",
}
FAULTS = {
    "empty": "empty",
    "copied": "copied from the source",
    "repeating": "repeating",
    "lost_numbers": "with a number lost",
}
_USUAL_P = 0.05


def figure(metric: str, value: float | None, sign: str = "") -> str:
    """`metric` may have its set's name in front."""
    is_share = metric.endswith(("accuracy", "rate", "f1"))
    is_small = metric.endswith(("bits_per_character", "loss", "d2l_bleu"))
    form = ".2%" if is_share else ".3f" if is_small else ".2f"
    return "–" if value is None else format(value, sign + form)


def interval(metric: str, ends: Sequence[float] | None, sign: str = "") -> str:
    return " to ".join(figure(metric, each, sign) for each in ends or ())


def p_value(value: float | None) -> str:
    return "" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def words(bucket: Mapping[str, Any]) -> str:
    least, most = bucket["min_words"], bucket["max_words"]
    return f"{least}+" if most is None else f"{least}–{most}"


def by_set(metrics: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Group what has keys such as "valid.bleu", and keep the scores that have a title."""
    names = dict.fromkeys(key.rpartition(".")[0] for key in metrics)
    return {n: {m: metrics[f"{n}.{m}"] for m in TITLES if f"{n}.{m}" in metrics} for n in names}


def verdict(metric: str, found: Mapping[str, Any]) -> str:
    if found["p_value"] is None:
        return "not tested"
    if found["p_value"] > _USUAL_P:
        return "unclear" if found["change"] else "the same"
    return "better" if (found["change"] < 0) == (metric in LOWER_IS_BETTER) else "worse"


def _size(source: Mapping[str, Any]) -> str:
    if "rows" in source:
        return "{kept:,} of {read:,} rows kept".format(**source["rows"])
    return f"{sum(file['lines'] for file in source['files']):,} lines in its files"


def corpus_changes(data: Mapping[str, Any]) -> list[str]:
    return [
        f"{how.capitalize()} in {each['split']}: {each['name']}, {_size(each)}"
        + (f" (before: {_size(each['before'])})." if "before" in each else ".")
        for how in ("added", "removed", "changed")
        for each in data[how]
    ] or ["The corpora are the same."]


def vocabulary_changes(data: Mapping[str, Any]) -> Iterator[str]:
    if not data["vocabularies"]:
        yield "The vocabulary is the same."
    for each in data["vocabularies"]:
        size = "{before:,} entries, and has {after:,}".format(**each["size"])
        yield f"The vocabulary of {' and '.join(each['languages'])} had {size}."
        for how in ("added", "removed"):
            if (found := each[how])["entries"]:
                amount = f"{found['entries']:,} {how}, {found['share_of_text']:.1%} of the text"
                yield f"{amount}: {' '.join(found['most_frequent'])}"
