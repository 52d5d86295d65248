"""The commands that use a model."""

import json
import logging
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, astuple
from itertools import islice
from pathlib import Path
from typing import IO, Any

from seqcore.alignment import Alignment, check_picture_name
from seqcore.errors import InputError
from seqcore.likelihood import Likelihood
from seqcore.memory import keep_freed_memory
from seqcore.trained.language_model import LanguageModel
from seqmill.loading import load_model
from seqmill.stages.evaluate import finite_or_none

log = logging.getLogger(__name__)

_LINES_AT_ONCE = 4096
_SCORED_LINES_AT_ONCE = 100_000


def _load(address: str, options: Namespace) -> Any:
    model = load_model(address, store=options.store)
    command = f"export --to {options.to}" if options.command == "export" else options.command
    if command not in model.commands:
        why = getattr(model, "why_not_generate", "") if command == "generate" else ""
        raise InputError(
            f"{address} is {model.title}, which `{command}` cannot use. Its commands are: "
            f"{', '.join(model.commands)}. {why}".rstrip()
        )
    is_language_model = isinstance(model, LanguageModel)
    if getattr(options, "label", None) is not None and not is_language_model:
        raise InputError(f"--label is for language models, and {address} is {model.title}.")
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


def _given(options: Namespace) -> Iterable[tuple[range, list[str]]]:
    return _batches() if options.text is None else [(range(1, 2), [_argument(options.text)])]


def _write_alignment(
    number: int, found: Alignment | None, file: IO[str] | None, picture: str | None
) -> None:
    if file:
        record = found.to_json() if found else {"source": [], "output": [], "weights": []}
        print(json.dumps({"line": number} | record, ensure_ascii=False), file=file, flush=True)
    if picture and found:
        path = Path(picture)
        found.save_heat_map(path.with_stem(f"{path.stem}-{number}") if number > 1 else path)


def translate(options: Namespace) -> None:
    keep_freed_memory()
    if options.heat_map:
        check_picture_name(options.heat_map)
    for name in filter(None, (options.attention, options.heat_map)):
        if Path(name).is_dir() or not Path(name).parent.is_dir():
            raise InputError(f"{name} cannot be written. Name a file in a folder that exists.")
    model = _load(options.model, options)
    search = _chosen(options, "beam", "length_penalty", "batch_size", "max_tokens", "exact")
    search["attention"] = bool(options.attention or options.heat_map)
    model.n_best([], options.n_best or 1, **search)  # Refuse bad settings before making a file.
    with ExitStack() as stack:
        file = options.attention and stack.enter_context(
            Path(options.attention).open("w", encoding="utf-8")
        )
        for numbers, lines in _batches():
            found = model.n_best(lines, options.n_best or 1, **search)
            for number, ranked in zip(numbers, found, strict=True):
                for each in ranked:
                    print(
                        f"{number}\t{each.score:.4f}\t{each.text}" if options.n_best else each.text
                    )
                _write_alignment(number, ranked[0].alignment, file, options.heat_map)


def score(options: Namespace) -> None:
    model, total = _load(options.model, options), Likelihood()
    how = _chosen(options, "label", "separately") if isinstance(model, LanguageModel) else {}
    for _, lines in _batches(_SCORED_LINES_AT_ONCE):
        scores = model.score(lines, **how)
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
    names = (
        "perplexity",
        "perplexity_without_oov",
        "bits_per_character",
        "tokens",
        "oov",
        "log_prob",
    )
    summary = {name: getattr(total, name) for name in names}
    if options.json:
        _print_json(finite_or_none(summary))
    else:
        print("\n".join(f"{name}\t{round(value, 4)}" for name, value in summary.items()))


def _print_ranked(place: str, ranked: Iterable[Any]) -> None:
    for name, probability in (astuple(each) for each in ranked):
        print(f"{place}\t{probability:.6g}\t{name}")


def _predict_tokens(model: Any, numbers: range, lines: list[str], options: Namespace) -> None:
    found = model.predict(lines, **_chosen(options, "top", "label"))
    for number, best in zip(numbers, found, strict=True):
        if options.json:
            _print_json({"next": list(map(vars, best))})
        else:
            _print_ranked(str(number), best)


def _predict_labels(model: Any, numbers: range, lines: list[str], options: Namespace) -> None:
    found = model.rank(model.rows_from(lines, numbers[0]), top=options.top or 1)
    for number, best in zip(numbers, found, strict=True):
        if options.json:
            _print_json(vars(best[0]) | ({"top": list(map(vars, best))} if options.top else {}))
        elif options.top:
            _print_ranked(str(number), best)
        else:
            print(best[0].label)


def _predict_tags(model: Any, numbers: range, lines: list[str], options: Namespace) -> None:
    for tags in model.predict(lines):
        print(json.dumps({"tags": tags}, ensure_ascii=False) if options.json else " ".join(tags))


def predict(options: Namespace) -> None:
    model = _load(options.model, options)
    others = _predict_labels if hasattr(model, "rank") else _predict_tags
    for numbers, lines in _given(options):
        (_predict_tokens if isinstance(model, LanguageModel) else others)(
            model, numbers, lines, options
        )


def fill(options: Namespace) -> None:
    model = _load(options.model, options)
    for numbers, lines in _given(options):
        found = model.fill([line.rstrip("\r") for line in lines], **_chosen(options, "top"))
        if options.text is not None and not found[0].blanks:
            raise InputError("The text has no blank. Write one as <mask>, [MASK] or ___.")
        for number, each in zip(numbers, found, strict=True):
            if options.json:
                _print_json(asdict(each))
            elif options.top:
                for index, best in enumerate(each.blanks, start=1):
                    _print_ranked(f"{number}\t{index}", best)
            else:
                print(each.text)


def neighbours(options: Namespace) -> None:
    words, minus = (list(map(_argument, each)) for each in (options.words, options.minus))
    model = _load(options.model, options)
    for each in model.neighbours(*words, minus=minus, **_chosen(options, "top")):
        if options.json:
            _print_json(vars(each))
        else:
            print(f"{each.token}\t{each.similarity:.4f}")


def generate(options: Namespace) -> None:
    names = "max_tokens", "beam", "temperature", "top_k", "top_p", "seed", "label"
    model, prefix, state = _load(options.model, options), _argument(options.prefix), None
    for _ in range(options.lines):
        text, state = model.generate(
            prefix, state=state, return_state=True, **_chosen(options, *names)
        )
        print(text)
        if state.line:  # It is unfinished, so no other can follow.
            break
        prefix = ""


def tokenize(options: Namespace) -> None:
    model: LanguageModel = _load(options.model, options)
    for _, lines in _batches():
        print("\n".join(map(" ".join, model.tokenize(lines))))


def export(options: Namespace) -> None:
    if options.overrides or options.source.lower().endswith(".toml"):
        raise InputError(
            f"--to {options.to} takes a model, such as models:/NAME/1, and no job or KEY=VALUE."
        )
    model = _load(options.source, options)
    getattr(model, f"export_{options.to}")(options.output, overwrite=options.overwrite)
    if options.to == "arpa" and model.cleaning:
        log.info(
            "An ARPA file scores tokens. To get them from text: seqmill tokenize %s",
            shlex.quote(options.source),
        )
    print(json.dumps({"path": options.output}) if options.json else f"Wrote {options.output}.")
