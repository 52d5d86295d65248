"""Reading a glossary file: for one command, or as the terms that are saved with a model."""

import re
from collections.abc import Sequence

from seqcore.base.errors import InputError
from seqcore.text.directions import Direction
from seqcore.text.filters.reasons import Reason
from seqcore.text.glossary import Glossary, Term
from seqmill.sources.whole_files import read_whole


def read_glossary(path: str, languages: tuple[str, ...], encoding: str) -> dict[str, str]:
    """Return the translation of each term, from the first of two languages into the second."""
    terms: dict[tuple[str, ...], tuple[int, str, str]] = {}
    try:
        rows = read_whole(path, languages, encoding, is_text=False)
    except InputError as error:  # Replace advice about a source's keys, which a glossary lacks.
        fix = f"Save it as .tsv or .csv, with a column headed {' and one headed '.join(languages)}."
        message = re.sub(r"Set the source's `(columns|separator)`.*", fix, str(error))
        raise InputError(message) from None
    for row in rows:
        line, reason = row.line, row.reason
        source, target = (" ".join(each.split()) for each in row.texts)
        if reason not in (Reason.KEPT, Reason.MALFORMED) or not (source or target):
            continue
        if reason == Reason.MALFORMED or not (source and target):
            raise InputError(f"{path}:{line}: give a term and its translation, and nothing else.")
        first, _, other = terms.setdefault(Glossary.key(source), (line, source, target))
        if other != target:
            raise InputError(
                f"{path}:{line}: {source!r} has another translation on line {first}. Keep one."
            )
    if not terms:
        raise InputError(f"{path} has no terms. Give a term and its translation on each row.")
    if all(text[0] + text[-1] == '""' for _, *pair in terms.values() for text in pair):
        raise InputError(f"{path}: every term is in quotes. If it is CSV, name it .csv.")
    return {source: target for _, source, target in terms.values()}


def _term_rows(path: str, languages: tuple[str, ...]) -> list[dict[str, str]]:
    """Return each row of a glossary with any number of languages, as its terms by language."""
    rows = read_whole(path, languages, "utf-8", is_text=False)
    kept = (zip(row.sides, row.texts, strict=True) for row in rows if row.reason == Reason.KEPT)
    return [{side: " ".join(text.split()) for side, text in row} for row in kept]


def read_terms(
    path: str, languages: tuple[str, ...], directions: Sequence[Direction]
) -> tuple[Term, ...]:
    """With several directions, the first row that has a term gives its translation."""
    if len(directions) == 1:
        own = read_glossary(path, directions[0], "utf-8")
        return tuple(Term(directions[0][0], directions[0][1], *pair) for pair in own.items())
    terms: dict[object, Term] = {}
    for row in _term_rows(path, languages):
        for source, target in directions:
            if row.get(source) and row.get(target):
                term = Term(source, target, row[source], row[target])
                terms.setdefault((source, target, Glossary.key(term.source)), term)
    if not terms:
        raise InputError(
            f"{path} has no terms for the model's directions. Head each column with its language."
        )
    return tuple(terms.values())
