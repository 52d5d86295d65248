"""Gives a vocabulary the tags by which one of seqmill's own networks is told what to write."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from seqcore.text.directions import targets_of
from seqcore.tokenizers.wordwise import WordwiseTokenizer
from seqmill.config.directions import JobDirections
from seqmill.engine.runner import Runner, Step
from seqmill.stages.vocab.learning import save_tokenizer, tokenizer_in
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import UnitMetadata


def missing_tags(directions: JobDirections, inherited: Sequence[str]) -> list[str]:
    """A job with one direction needs a tag only if its parent was trained with tags."""
    targets = targets_of(directions.all) if directions.are_several or inherited else ()
    return [each for each in targets if each not in inherited]


def add(folder: Path, vocabularies: Vocabularies, languages: Sequence[str]) -> UnitMetadata:
    tokenizer = vocabularies.load()[0]
    assert isinstance(tokenizer, WordwiseTokenizer)
    vocabulary = tokenizer.vocabulary.with_language_tags(languages)
    return save_tokenizer(folder, replace(tokenizer, vocabulary=vocabulary))


ADD = Step("vocab.language_tags", 1, add)


def with_tags(runner: Runner, vocabularies: Vocabularies, languages: Sequence[str]) -> Vocabularies:
    if not languages:
        return vocabularies
    unit = runner.one(ADD, vocabularies=vocabularies, languages=languages)
    return replace(vocabularies, learnt=[tokenizer_in(unit)])
