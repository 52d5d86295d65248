"""The commands that use a model."""

import json
import logging
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from seqcore.errors import InputError
from seqcore.language_model import LanguageModel
from seqcore.likelihood import Likelihood
from seqcore.tagger import Tagger
from seqmill.loading import load_model
from seqmill.stages.evaluate import finite_or_none

log = logging.getLogger(__name__)

_LINES_AT_ONCE = 4096
_SCORED_LINES_AT_ONCE = 100_000
# What each kind of model is called, and its commands.
_USES: dict[type, tuple[str, list[str]]] = {
    LanguageModel: ("a language model", ["score", "predict", "generate", "tokenize", "export"]),
    Tagger: ("a tagger", ["predict", "score"]),
}
_TRANSLATOR = "a translator", ["translate"]  # Its class would bring torch in.


def _load(address: str, options: Namespace) -> Any:
    model = load_model(address, store=options.store)
    name, commands = _USES.get(type(model), _TRANSLATOR)
    if options.command not in commands:
        raise InputError(
            f"{address} is {name}, which `{options.command}` cannot use. Its commands are: "
            f"{', '.join(commands)}."
        )
    return model


def _batches(size: int = _LINES_AT_ONCE) -> Iterator[tuple[range, list[str]]]:
    """Yield stdin's lines with their numbers. They are read as bytes, where only LF ends one."""
    first = 1
    while batch := list(islice(sys.stdin.buffer, 1 if sys.stdin.isatty() else size)):
        try:
            lines = (
                b"".join(batch)
                .decode("utf-8-sig" if first == 1 else "utf-8")
                .split("\n")[: len(batch)]
            )
        except UnicodeDecodeError as error:
            number = first + error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"stdin:{number}: the bytes are not valid UTF-8. Convert the input, such as with "
                "iconv."
            ) from None
        yield range(first, first := first + len(lines)), lines
        sys.stdout.flush()


def _argument(text: str) -> str:
    if text != text.encode(errors="replace").decode():
        raise InputError("The text is not valid UTF-8. Check the terminal's encoding.")
    return text


def _print_json(record: Mapping[str, Any]) -> None:
    print(json.dumps(record, ensure_ascii=False))


def _chosen(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def translate(options: Namespace) -> None:
    from seqcore.memory import keep_freed_memory

    keep_freed_memory()
    model = _load(options.model, options)
    search = _chosen(options, "beam", "length_penalty", "batch_size")
    for numbers, lines in _batches():
        found = model.n_best(lines, options.n_best or 1, **search)
        for number, translations in zip(numbers, found, strict=True):
            for each in translations:
                print(f"{number}\t{each.score:.4f}\t{each.text}" if options.n_best else each.text)


def score(options: Namespace) -> None:
    model: LanguageModel | Tagger = _load(options.model, options)
    total = Likelihood()
    for _, lines in _batches(_SCORED_LINES_AT_ONCE):
        scores = model.score(lines)
        total += scores.total
        columns = (each.tolist() for each in (scores.log_probs, scores.tokens, scores.oov))
        for log_prob, tokens, oov in zip(*columns, strict=True) if options.each_line else ():
            if options.json:
                _print_json(finite_or_none({"log_prob": log_prob, "tokens": tokens, "oov": oov}))
            else:
                print(f"{log_prob:.4f}\t{tokens}\t{oov}")
    if options.each_line:
        return
    if not total.tokens:
        raise InputError("stdin has no line to score. Send it some, as in: seqmill score M < FILE")
    names = "perplexity", "perplexity_without_oov", "tokens", "oov", "log_prob"
    summary = {name: getattr(total, name) for name in names}
    if options.json:
        _print_json(finite_or_none(summary))
    else:
        print("\n".join(f"{name}\t{round(value, 4)}" for name, value in summary.items()))


def predict(options: Namespace) -> None:
    model: LanguageModel | Tagger = _load(options.model, options)
    given = None if options.text is None else [(range(1, 2), [_argument(options.text)])]
    for numbers, lines in given or _batches():
        if isinstance(model, Tagger):
            for tags in model.predict(lines):
                print(
                    json.dumps({"tags": tags}, ensure_ascii=False)
                    if options.json
                    else " ".join(tags)
                )
            continue
        for number, best in zip(
            numbers, model.predict(lines, **_chosen(options, "top")), strict=True
        ):
            if options.json:
                _print_json({"next": list(map(vars, best))})
            else:
                for each in best:
                    print(f"{number}\t{each.probability:.6g}\t{each.token}")


def generate(options: Namespace) -> None:
    search = _chosen(options, "max_tokens", "beam", "temperature", "top_k", "top_p", "seed")
    print(_load(options.model, options).generate(_argument(options.prefix), **search))


def tokenize(options: Namespace) -> None:
    model: LanguageModel = _load(options.model, options)
    for _, lines in _batches():
        print("\n".join(map(" ".join, model.tokenize(lines))))


def export(options: Namespace) -> None:
    if options.overrides or options.source.lower().endswith(".toml"):
        raise InputError(
            "--to arpa takes a model, such as models:/NAME/1, and no job or KEY=VALUE."
        )
    model: LanguageModel = _load(options.source, options)
    model.export_arpa(options.output, overwrite=options.overwrite)
    if model.cleaning:
        log.info(
            "An ARPA file scores tokens. To get them from text: seqmill tokenize %s",
            shlex.quote(options.source),
        )
    print(json.dumps({"path": options.output}) if options.json else f"Wrote {options.output}.")
