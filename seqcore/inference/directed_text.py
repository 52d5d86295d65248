"""How a translator handles the text of each of its directions."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from seqcore.inference.model_folder import ModelSettings
from seqcore.inference.side_vocabulary import SideVocabulary
from seqcore.inference.text_processor import TextProcessor
from seqcore.text.directions import Direction
from seqcore.text.glossary import Glossary
from seqcore.tokenizers.code_slots import SlotTokenizer


@dataclass(frozen=True)
class DirectionText:
    settings: ModelSettings  # Those of a model that has only this direction.
    processor: TextProcessor

    @cached_property
    def slots(self) -> list[SlotTokenizer]:
        return SlotTokenizer.of_both(self.processor.tokenizers)

    @cached_property
    def source(self) -> SideVocabulary:
        return SideVocabulary(
            self.settings, self.processor.tokenizers[0], self.settings.languages[0]
        )

    @cached_property
    def target(self) -> SideVocabulary:
        return SideVocabulary(
            self.settings, self.processor.tokenizers[1], self.settings.languages[1]
        )

    @cached_property
    def glossary(self) -> Glossary | None:
        """The terms that were saved with the model."""
        own = (each for each in self.settings.glossary if each[:2] == self.settings.languages)
        terms = {each.source: each.target for each in own}
        return Glossary(terms) if terms else None


@dataclass(frozen=True)
class DirectedText:
    settings: ModelSettings
    whole: TextProcessor  # It has a tokenizer for each language.
    # A published tokenizer takes a while to find its frames, and a server asks at each request.
    _made: dict[Direction, DirectionText] = field(default_factory=dict)

    @property
    def directions(self) -> tuple[Direction, ...]:
        return self.settings.all_directions

    def __getitem__(self, direction: Direction) -> DirectionText:
        if direction not in self._made:
            processor = self.whole.in_direction(self.settings.languages, direction)
            self._made[direction] = DirectionText(_only(self.settings, direction), processor)
        return self._made[direction]

    def directed(
        self, settings: ModelSettings, direction: Direction
    ) -> tuple[ModelSettings, TextProcessor]:
        """Return the settings and tokenizers of a model that has only that direction."""
        return _only(settings, direction), self[direction].processor


def _only(settings: ModelSettings, direction: Direction) -> ModelSettings:
    return replace(settings, languages=direction, directions=())
