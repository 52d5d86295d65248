"""The commands that print what is likeliest: `predict`, `fill` and `neighbours`."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Any

from seqcore.base.errors import InputError
from seqcore.inference.language_model import LanguageModel
from seqcore.inference.tagger import Tagger
from seqmill.cli.arguments import given_flags
from seqmill.cli.model_input import checked_utf8, input_lines, load
from seqmill.cli.printing import print_json

if TYPE_CHECKING:  # It imports torch, which a counted model does not need.
    from seqcore.inference.classifier import Classifier


def _print_ranked(place: str, ranked: Iterable[Any]) -> None:
    for name, probability in (astuple(each) for each in ranked):
        print(f"{place}\t{probability:.6g}\t{name}")


def _predict_tokens(
    model: LanguageModel, numbers: range, lines: list[str], options: Namespace
) -> None:
    results = model.predict(lines, **given_flags(options, "top", "label"))
    for number, best in zip(numbers, results, strict=True):
        if options.json:
            print_json({"next": list(map(vars, best))})
        else:
            _print_ranked(str(number), best)


def _predict_labels(
    model: "Classifier", numbers: range, lines: list[str], options: Namespace
) -> None:
    results = model.rank(model.rows_from(lines, numbers[0]), top=options.top or 1)
    for number, best in zip(numbers, results, strict=True):
        if options.json:
            first = vars(best[0]) if best else {"label": None, "probability": None}
            print_json(first | ({"top": list(map(vars, best))} if options.top else {}))
        elif options.top:
            _print_ranked(str(number), best)
        else:
            print(best[0].label if best else "")


def _predict_tags(model: Tagger, lines: list[str], options: Namespace) -> None:
    for tags in model.predict(lines):
        print_json({"tags": tags}) if options.json else print(" ".join(tags))


def predict(options: Namespace) -> None:
    model = load(options.model, options)
    for numbers, lines in input_lines(options):
        if isinstance(model, LanguageModel):
            _predict_tokens(model, numbers, lines, options)
        elif isinstance(model, Tagger):
            _predict_tags(model, lines, options)
        else:
            _predict_labels(model, numbers, lines, options)


def fill(options: Namespace) -> None:
    model = load(options.model, options)
    for numbers, lines in input_lines(options):
        results = model.fill([line.rstrip("\r") for line in lines], **given_flags(options, "top"))
        if options.text is not None and not results[0].blanks:
            raise InputError("The text has no blank. Write one as <mask>, [MASK] or ___.")
        for number, each in zip(numbers, results, strict=True):
            if options.json:
                print_json(asdict(each))
            elif options.top:
                for index, best in enumerate(each.blanks, start=1):
                    _print_ranked(f"{number}\t{index}", best)
            else:
                print(each.text)


def neighbours(options: Namespace) -> None:
    words, minus = (list(map(checked_utf8, each)) for each in (options.words, options.minus))
    model = load(options.model, options)
    for each in model.neighbours(*words, minus=minus, **given_flags(options, "top")):
        if options.json:
            print_json(vars(each))
        else:
            print(f"{each.token}\t{each.similarity:.4f}")
