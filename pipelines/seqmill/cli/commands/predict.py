"""The commands that print what is likeliest: `predict`, `fill` and `neighbours`."""

import json
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import asdict, astuple
from typing import Any

from seqcore.base.errors import InputError
from seqmill.cli.model_input import argument, chosen, given, load
from seqmill.cli.printing import print_json


def _print_ranked(place: str, ranked: Iterable[Any]) -> None:
    for name, probability in (astuple(each) for each in ranked):
        print(f"{place}\t{probability:.6g}\t{name}")


def _predict_tokens(model: Any, numbers: range, lines: list[str], options: Namespace) -> None:
    found = model.predict(lines, **chosen(options, "top", "label"))
    for number, best in zip(numbers, found, strict=True):
        if options.json:
            print_json({"next": list(map(vars, best))})
        else:
            _print_ranked(str(number), best)


def _predict_labels(model: Any, numbers: range, lines: list[str], options: Namespace) -> None:
    found = model.rank(model.rows_from(lines, numbers[0]), top=options.top or 1)
    for number, best in zip(numbers, found, strict=True):
        if options.json:
            first = vars(best[0]) if best else {"label": None, "probability": None}
            print_json(first | ({"top": list(map(vars, best))} if options.top else {}))
        elif options.top:
            _print_ranked(str(number), best)
        else:
            print(best[0].label if best else "")


def _predict_tags(model: Any, numbers: range, lines: list[str], options: Namespace) -> None:
    for tags in model.predict(lines):
        print(json.dumps({"tags": tags}, ensure_ascii=False) if options.json else " ".join(tags))


_PREDICTORS = {
    "a language model": _predict_tokens,
    "a classifier": _predict_labels,
    "a tagger": _predict_tags,
}


def predict(options: Namespace) -> None:
    model = load(options.model, options)
    for numbers, lines in given(options):
        _PREDICTORS[model.title](model, numbers, lines, options)


def fill(options: Namespace) -> None:
    model = load(options.model, options)
    for numbers, lines in given(options):
        found = model.fill([line.rstrip("\r") for line in lines], **chosen(options, "top"))
        if options.text is not None and not found[0].blanks:
            raise InputError("The text has no blank. Write one as <mask>, [MASK] or ___.")
        for number, each in zip(numbers, found, strict=True):
            if options.json:
                print_json(asdict(each))
            elif options.top:
                for index, best in enumerate(each.blanks, start=1):
                    _print_ranked(f"{number}\t{index}", best)
            else:
                print(each.text)


def neighbours(options: Namespace) -> None:
    words, minus = (list(map(argument, each)) for each in (options.words, options.minus))
    model = load(options.model, options)
    for each in model.neighbours(*words, minus=minus, **chosen(options, "top")):
        if options.json:
            print_json(vars(each))
        else:
            print(f"{each.token}\t{each.similarity:.4f}")
