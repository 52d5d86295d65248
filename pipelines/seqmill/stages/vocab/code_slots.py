"""Gives slots for inline codes to a vocabulary that has no byte pieces to serve as slots."""

from dataclasses import replace
from pathlib import Path

from seqcore.text.codes.slots import SLOTS
from seqcore.tokenizers.code_slots import SlotTokenizer, with_slots
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.tokenizers.wordwise import WordwiseTokenizer
from seqmill.engine.runner import Runner, Step
from seqmill.stages.vocab.learning import save_tokenizer, tokenizer_in
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import UnitMetadata


def room_for_slots(config: TokenizerConfig) -> int:
    """A subword vocabulary keeps its size, since all but the smallest have byte pieces."""
    fits = config.size and config.size > config.taken + 2 * len(SLOTS)
    return len(SLOTS) if fits and not config.learns_pieces else 0


def add(folder: Path, vocabularies: Vocabularies, side: int) -> UnitMetadata:
    tokenizer = vocabularies.load()[side]
    assert isinstance(tokenizer, WordwiseTokenizer)
    return save_tokenizer(
        folder, tokenizer if SlotTokenizer.of(tokenizer) else with_slots(tokenizer)
    )


ADD = Step("vocab.code_slots", 1, add)


def with_code_slots(runner: Runner, vocabularies: Vocabularies) -> Vocabularies:
    sides = range(len(vocabularies.learnt))
    units = runner.map(ADD, [{"vocabularies": vocabularies, "side": side} for side in sides])
    learnt = [tokenizer_in(unit) for unit in units]
    return replace(vocabularies, learnt=learnt)
