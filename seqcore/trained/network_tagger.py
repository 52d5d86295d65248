"""A network that tags words, where words are what spaces set apart."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from seqcore.measures import Sums, tag_sums
from seqcore.models.heads import Labeller
from seqcore.text.cleaning import clean_each_word
from seqcore.text.words import Words, line_array, text_array
from seqcore.trained.network import MakeTask
from seqcore.trained.reader import ReadingModel
from seqcore.trained.tagger import split_tags
from seqcore.training.config import TrainConfig
from seqcore.training.labelling import LabellingTask
from seqcore.training.reading import Examples


class NetworkTagger(ReadingModel[Labeller]):
    title, commands = "a tagger", ("predict",)

    @torch.inference_mode()
    def predict(self, lines: Sequence[str]) -> list[list[str]]:
        """Return each line's likeliest tags. A line that is too long is read in parts."""
        words, limit = clean_each_word(line_array(lines), self.cleaning), self.settings.max_length
        found = np.zeros(len(words.rows.values), np.int32)
        # Each word's number stands where its tag would, and tells whose a prediction is.
        sides = self.lexicon.encode_tagged(words, np.arange(1, len(found) + 1))
        ids, numbers = (side.in_parts(limit)[0] for side in sides)
        for batch in self._batches(Examples.of([ids], limit, numbers)):
            best = self.model.logits(batch.tokens, batch.segments, batch.places).argmax(1)
            found[batch.targets.cpu().numpy() - 1] = best.cpu().numpy()
        named = Words(words.rows.with_values(found), text_array(self.lexicon.labels))
        tags: list[list[str]] = named.to_lists().to_pylist()
        return tags

    def measure(self, sides: Sequence[Sequence[str]]) -> Sums:
        return tag_sums(self.predict(sides[0]), split_tags(sides[1]))

    def _task(self, config: TrainConfig) -> MakeTask:
        return partial(LabellingTask, is_tagging=True)
