"""A translator's tokenizers for each of its directions."""

from dataclasses import dataclass, field, replace

from seqcore.inference.model_folder import ModelSettings
from seqcore.inference.text_processor import TextProcessor
from seqcore.text.directions import Direction


@dataclass(frozen=True)
class DirectedText:
    languages: tuple[str, ...]
    directions: tuple[Direction, ...]
    whole: TextProcessor  # It has a tokenizer for each language.
    # A published tokenizer takes a while to find its frames, and a server asks at each request.
    _made: dict[Direction, TextProcessor] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: ModelSettings, processor: TextProcessor) -> "DirectedText":
        return cls(settings.languages, settings.all_directions, processor)

    def processor(self, direction: Direction) -> TextProcessor:
        if direction not in self._made:
            self._made[direction] = self.whole.in_direction(self.languages, direction)
        return self._made[direction]

    def directed(
        self, settings: ModelSettings, direction: Direction
    ) -> tuple[ModelSettings, TextProcessor]:
        """Return the settings and tokenizers of a model that has only that direction."""
        return replace(settings, languages=direction, directions=()), self.processor(direction)
