"""The masked language model, which fills blanks in raw text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from seqcore.base.errors import InputError
from seqcore.base.ragged import Ragged
from seqcore.inference.encoder_model import LoadedEncoder
from seqcore.inference.language_model import DEFAULT_TOP, Prediction
from seqcore.inference.loaded_model import check_top
from seqcore.metrics.sums import Sums, add_up
from seqcore.models.devices import to_device
from seqcore.models.interfaces import MaskPredictor
from seqcore.text.columns import check_lines
from seqcore.text.filters.reasons import Reason
from seqcore.tokenizers.special_tokens import BLANK, PAD, WORD_START
from seqcore.training.objectives.encoder_inputs import EncoderBatch
from seqcore.training.objectives.masked_lm import (
    masked_examples,
    split_passages,
    swap_next_sentences,
)
from seqcore.training.streams import with_blank_lines

BLANKS = re.compile(r"<mask>|\[mask\]|_{3,}", re.IGNORECASE)
_STAND_IN = "a"  # Takes a blank's place, so that the text around it is tokenized as in training.
_SENTENCE_ENDS = tuple(".!?。！？")
_MEASURED_RATE = 0.15
_MAX_BLANKS_IN_A_LINE = 256


@dataclass(frozen=True)
class Filled:
    text: str
    blanks: list[list[Prediction]]  # Each blank's likeliest tokens.


class MaskedModel(LoadedEncoder[MaskPredictor]):
    """Fills blanks in raw text."""

    title, commands = "a masked model", ("fill",)
    is_measured_by_row = False

    def generate(self, *_: object, **__: object) -> str:
        raise InputError(f"A masked model cannot generate. {self.why_not_generate}")

    why_not_generate = (
        "It predicts a token from the text on both sides, and what follows a prefix is not there "
        'yet. Use `fill`, or train a model with task = "lm".'
    )

    def _with_blanks(self, lines: Sequence[str]) -> Ragged:
        """Return the lines' ids, with `BLANK` for each blank."""
        parts = [BLANKS.split(line) for line in lines]
        if max(map(len, parts), default=0) > _MAX_BLANKS_IN_A_LINE + 1:
            raise InputError(f"A line has over {_MAX_BLANKS_IN_A_LINE} blanks. Split it up.")
        ids = self._encode([_STAND_IN.join(each) for each in parts])
        blanks = [(row, n) for row, each in enumerate(parts) for n in range(1, len(each))]
        openings = self._encode([_STAND_IN.join([*parts[row][:n], ""]) for row, n in blanks])
        rows = np.array([row for row, _ in blanks], np.int64)
        places = ids.offsets[rows] + np.minimum(openings.lengths, ids.lengths[rows]) - 1
        if len(np.unique(places)) < len(places):
            raise InputError("Two blanks fall within one token. Put a space between them.")
        values = ids.values.copy()
        values[places] = BLANK
        # A vocabulary for another script encodes the stand-in as a word-start mark and a letter.
        # The mark belongs to the blank, so it is removed.
        before, tokens = places[places > ids.offsets[rows]] - 1, self.tokenizer.vocabulary.tokens
        stray = before[np.array([tokens[each] == WORD_START for each in ids.values[before]], bool)]
        return Ragged(np.delete(values, stray), ids.offsets - np.searchsorted(stray, ids.offsets))

    @torch.inference_mode()
    def fill(self, lines: Sequence[str], *, top: int = DEFAULT_TOP) -> list[Filled]:
        """Put the likeliest token in each <mask>, [MASK] or ___. The rest stays as it was typed."""
        check_top(top)
        check_lines(lines)
        limit, tokens = self.settings.max_length, self.tokenizer.vocabulary.tokens
        ids, _ = self._with_blanks(lines).split_long_rows(limit)
        is_blank = ids.values == BLANK
        text_ids = to_device(self.model.special.text_ids(len(tokens)), self.device)
        candidates = {}
        numbers = ids.with_values(np.where(is_blank, is_blank.cumsum(), PAD))
        for batch in self._batches(self._framed([ids], numbers)):
            log_probs = self._log_probs(batch)[:, text_ids]
            scores, best = log_probs.topk(min(top, log_probs.shape[1]))
            columns = (each.tolist() for each in (batch.targets, text_ids[best], scores.exp()))
            for number, best_ids, probabilities in zip(*columns, strict=True):
                best_tokens = (tokens[i] for i in best_ids)
                candidates[number] = list(map(Prediction, best_tokens, probabilities))
        in_order = (candidates[number] for number in sorted(candidates))
        return [
            self._filled(line, [next(in_order) for _ in BLANKS.findall(line)]) for line in lines
        ]

    def _log_probs(self, batch: EncoderBatch) -> Tensor:
        states, _ = self.model.predict(batch.tokens, batch.segments, batch.target_indices)
        return self.model.log_probs(states)

    def _filled(self, line: str, blanks: list[list[Prediction]]) -> Filled:
        tokens = [each[0].token for each in blanks]
        words = (t if t == " " else self.tokenizer.join([[t]])[0] for t in tokens)
        return Filled(BLANKS.sub(lambda _: next(words), line), blanks)

    @cached_property
    def _ends_sentence(self) -> np.ndarray:
        tokens = self.tokenizer.vocabulary.tokens
        return np.array([token.endswith(_SENTENCE_ENDS) for token in tokens])

    def _passages(self, rows: Ragged) -> list[Ragged]:
        ends = self._ends_sentence if self.settings.is_running_text else None
        return split_passages(rows, self.settings.max_length, ends)

    def prepare_shard(self, sides: list[Ragged], reasons: np.ndarray) -> list[Ragged]:
        return self._passages(with_blank_lines(sides[0], reasons == Reason.KEPT))

    def _blank_sums(self, rows: Ragged, random: np.random.Generator) -> Iterator[Sums]:
        limit, special = self.settings.max_length, self.model.special
        passages = split_passages(rows, limit, None)
        examples = masked_examples(passages, limit, _MEASURED_RATE, random, special=special)
        for batch in self._batches(examples):
            log_probs = self._log_probs(batch)
            yield {
                "log_prob": log_probs.gather(1, batch.targets[:, None]).sum().item(),
                "right": (log_probs.argmax(1) == batch.targets).sum().item(),
                "answers": len(batch.targets),
            }

    def _next_sentence_sums(self, rows: Ragged, random: np.random.Generator) -> Iterator[Sums]:
        texts, answers = swap_next_sentences(self._passages(rows), random)
        for batch in self._batches(self._framed(texts, row_targets=answers)):
            _, logits = self.model.predict(batch.tokens, batch.segments, batch.target_indices)
            guesses = logits.argmax(1) + 1
            right, pairs = (guesses == batch.row_targets).sum(), batch.row_targets.count_nonzero()
            yield {"right_pairs": right.item(), "pairs": pairs.item()}

    @torch.inference_mode()
    def measure(self, sides: Sequence[Sequence[str]]) -> Sums:
        """Rows are read as `fill` reads them. A fixed seed hides the same tokens every time."""
        rows, random = self._encode(sides[0]), np.random.default_rng(0)
        if not len(rows.values):
            return {}
        pairs = self._next_sentence_sums(rows, random) if self.settings.is_running_text else ()
        return add_up([*self._blank_sums(rows, random), *pairs])
