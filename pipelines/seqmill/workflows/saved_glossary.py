"""Reads a glossary file into the terms that are saved with a model."""

from collections.abc import Sequence

from seqcore.base.errors import InputError
from seqcore.text.directions import Direction
from seqcore.text.glossary import Glossary, Term
from seqmill.sources.whole_files import read_glossary, read_term_rows


def read_terms(
    path: str, languages: tuple[str, ...], directions: Sequence[Direction]
) -> tuple[Term, ...]:
    """With several directions, the first row that has a term gives its translation."""
    if len(directions) == 1:
        own = read_glossary(path, directions[0], "utf-8")
        return tuple(Term(directions[0][0], directions[0][1], *pair) for pair in own.items())
    terms: dict[object, Term] = {}
    for row in read_term_rows(path, languages):
        for source, target in directions:
            if row.get(source) and row.get(target):
                term = Term(source, target, row[source], row[target])
                terms.setdefault((source, target, Glossary.key(term.source)), term)
    if not terms:
        raise InputError(
            f"{path} has no terms for the model's directions. Head each column with its language."
        )
    return tuple(terms.values())
