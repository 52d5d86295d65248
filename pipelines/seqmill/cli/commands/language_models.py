"""The commands for language models: `score`, `generate` and `tokenize`."""

import logging
from argparse import Namespace

from seqcore.base.errors import InputError
from seqcore.inference.language_model import LanguageModel
from seqcore.metrics.likelihood import LineScores
from seqcore.metrics.sums import add_up
from seqcore.metrics.table import metrics_of
from seqmill.base.json_values import finite_or_none
from seqmill.cli.arguments import given_flags
from seqmill.cli.model_input import checked_utf8, load, stdin_batches
from seqmill.cli.printing import print_json

log = logging.getLogger(__name__)

_SCORED_LINES_AT_ONCE = 100_000
_SUMMARY = "perplexity", "perplexity_without_oov", "bits_per_character", "tokens", "oov", "log_prob"


def _print_lines(scores: LineScores, as_json: bool) -> None:
    columns = (each.tolist() for each in (scores.log_probs, scores.tokens, scores.oov))
    for log_prob, tokens, oov in zip(*columns, strict=True):
        if as_json:
            print_json(finite_or_none({"log_prob": log_prob, "tokens": tokens, "oov": oov}))
        else:
            print(f"{log_prob:.4f}\t{tokens}\t{oov}")


def score(options: Namespace) -> None:
    model, total = load(options.model, options), add_up([])
    flags = given_flags(options, "label", "separately") if isinstance(model, LanguageModel) else {}
    for _, lines in stdin_batches(_SCORED_LINES_AT_ONCE, may_wait=True):
        scores = model.score(lines, **flags)
        total = add_up([total, scores.total])
        if options.each_line:
            _print_lines(scores, options.json)
    if options.each_line:
        return
    if not total.get("tokens"):
        raise InputError("stdin has no line to score. Send it some, as in: seqmill score M < FILE")
    values = total | metrics_of(total)
    summary = {name: values[name] for name in _SUMMARY}
    if options.json:
        print_json(finite_or_none(summary))
    else:
        print("\n".join(f"{name}\t{round(value, 4)}" for name, value in summary.items()))


def generate(options: Namespace) -> None:
    names = "max_tokens", "beam", "temperature", "top_k", "top_p", "seed", "label"
    model: LanguageModel = load(options.model, options)
    prefix, state = checked_utf8(options.prefix), None
    for left in reversed(range(options.lines)):
        text, state = model.generate(
            prefix, state=state, return_state=True, **given_flags(options, *names)
        )
        print(text)
        if state.line:  # The line is unfinished, so no other line can follow it.
            if left:
                log.warning("This line reached --max-tokens. Raise that to get the other %d.", left)
            break
        prefix = ""


def tokenize(options: Namespace) -> None:
    model: LanguageModel = load(options.model, options)
    for _, lines in stdin_batches():
        print("\n".join(map(" ".join, model.tokenize(lines))))
