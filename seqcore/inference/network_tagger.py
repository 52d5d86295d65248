"""A tagger that runs a network."""

from collections.abc import Sequence

import numpy as np
import torch

from seqcore.base.ragged import Ragged
from seqcore.inference.encoder_model import LoadedEncoder, label_losses
from seqcore.inference.tagger import Tagger, split_tags
from seqcore.metrics.labels import tag_sums
from seqcore.metrics.sums import ScoredRow
from seqcore.models.interfaces import LabelPredictor
from seqcore.text.cleaning import clean_each_word
from seqcore.text.columns import Words, line_array, text_array


class NetworkTagger(LoadedEncoder[LabelPredictor], Tagger):
    commands = ("predict",)

    @torch.inference_mode()
    def _tag(self, lines: Sequence[str], gold: Sequence[str]) -> tuple[list[list[str]], Ragged]:
        """Return each line's likeliest tags, and each word's loss if `gold` has the true tags."""
        words, limit = clean_each_word(line_array(lines), self.cleaning), self.settings.max_length
        predicted, losses = (np.zeros(len(words.rows.values), kind) for kind in (np.int32, float))
        gold_ids = self.processor.label_ids(text_array(gold))
        # Each word's number takes the place of its tag, to match predictions to words.
        sides = self.processor.encode_tagged(words, np.arange(1, len(predicted) + 1))
        ids, numbers = (side.split_long_rows(limit)[0] for side in sides)
        for batch in self._batches(self._framed([ids], numbers)):
            logits = self.model.logits(batch.tokens, batch.segments, batch.target_indices).cpu()
            indices = batch.targets.cpu().numpy() - 1
            predicted[indices] = logits.argmax(1).numpy()
            if gold:
                losses[indices] = label_losses(logits.log_softmax(1), gold_ids[indices])
        tagged = Words(words.rows.with_values(predicted), text_array(self.processor.labels))
        return tagged.to_lists().to_pylist(), words.rows.with_values(losses)

    def predict(self, lines: Sequence[str]) -> list[list[str]]:
        """Return each line's likeliest tags. A line that is too long is read in parts."""
        return self._tag(lines, [])[0]

    def measure_rows(self, sides: Sequence[Sequence[str]]) -> list[ScoredRow]:
        gold = split_tags(sides[1])
        predicted, losses = self._tag(sides[0], [tag for row in gold for tag in row])
        known, measured = set(self.processor.labels), []
        for tags, gold_tags, loss in zip(predicted, gold, losses.sums().tolist(), strict=True):
            sums = {"loss": loss, "examples": sum(tag in known for tag in gold_tags)}
            measured.append(ScoredRow(tag_sums([tags], [gold_tags]) | sums, " ".join(tags)))
        return measured
