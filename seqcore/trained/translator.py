"""A translation model from raw text to finished text."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from seqcore.alignment import Alignment
from seqcore.decoding.config import DecodeConfig
from seqcore.decoding.interface import Hypothesis
from seqcore.decoding.search import DEFAULT_BATCH_SIZE, search_rows
from seqcore.errors import InputError
from seqcore.memory import memory_advice
from seqcore.models.interfaces import EncoderDecoder
from seqcore.models.packing import Packed
from seqcore.specials import BOS, EOS
from seqcore.trained.network import TOKENS_AT_ONCE, MakeTask, NetworkModel
from seqcore.training.config import TrainConfig
from seqcore.training.loss import Objective
from seqcore.training.translation import Pairs, TranslationTask, pair_batches, pair_loss

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # The log-probability, over the length to the power of the length penalty.
    alignment: Alignment | None = None


def _join(parts: Sequence[Sequence[Hypothesis]], decode: DecodeConfig) -> list[Hypothesis]:
    """Put together the hypotheses of equal rank for one line's parts, and keep the first first."""
    joined = [
        Hypothesis([t for each in rank for t in each.tokens], sum(each.log_prob for each in rank))
        for rank in zip(*parts, strict=False)
    ] or [Hypothesis([], 0.0)]
    return [joined[0], *sorted(joined[1:], key=lambda each: -each.score(decode.length_penalty))]


class Translator(NetworkModel[EncoderDecoder]):
    title, commands = "a translator", ("translate",)

    def translate(self, lines: Sequence[str], **search: Any) -> list[str]:
        """Return one line for each line, and an empty one for no text. `n_best` lists `search`."""
        return [best.text for [best] in self.n_best(lines, 1, **search)]

    def n_best(
        self,
        lines: Sequence[str],
        n: int,
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        max_tokens: int | None = None,
        exact: bool = False,
        attention: bool = False,
        batch_size: int = DEFAULT_BATCH_SIZE,
    ) -> list[list[Translation]]:
        """Return up to `n` translations of each line, best first.

        With `attention`, the best has its alignment, unless the line is empty.
        """
        network = self.model.config
        if attention and network.attention == "none" and not network.family.has_heads:
            raise InputError("This model has no attention. Train one with another model.attention.")
        decode = self.settings.decode.for_search(n, beam, length_penalty, max_tokens, exact)
        limit, target = self.settings.max_length, self.lexicon.tokenizers[1]
        parts, part_offsets = self._encode(lines).in_parts(limit)
        if cut := np.count_nonzero(np.diff(part_offsets) > 1):
            log.warning("%d line(s) of over %d tokens are translated in parts.", cut, limit)
        how = decode, self.device, n, batch_size, target.never_written, exact
        with memory_advice(self.device, "Use a narrower beam, smaller batches or shorter lines."):
            found = search_rows(self.model, parts, *how)
        spans = list(pairwise(part_offsets.tolist()))
        ranked = [_join(found[start:end], decode) for start, end in spans]
        texts = iter(target.decode([each.tokens for line in ranked for each in line]))
        results = [
            [Translation(next(texts), each.score(decode.length_penalty)) for each in line]
            for line in ranked
        ]
        for result, (start, end) in zip(results, spans, strict=True):
            if attention and start < end:
                outputs = [each[0].tokens for each in found[start:end]]
                aligned = self._align(parts.take(np.arange(start, end)).to_lists(), outputs)
                result[0] = replace(result[0], alignment=aligned)
        return results

    @torch.inference_mode()
    def _align(self, sources: list[list[int]], outputs: list[list[int]]) -> Alignment:
        """A line's parts were translated apart, so none attends to another."""
        blocks = []
        for source, output in zip(sources, outputs, strict=True):
            rows = (
                torch.tensor([ids], device=self.device) for ids in ([*source, EOS], [BOS, *output])
            )
            blocks.append(self.model.attention(*map(Packed.from_padded, rows))[0].cpu())
        source_tokens, output_tokens = (
            [tokenizer.vocabulary.tokens[each] for part in parts for each in (*part, EOS)]
            for tokenizer, parts in zip(self.lexicon.tokenizers, (sources, outputs), strict=True)
        )
        return Alignment(source_tokens, output_tokens, torch.block_diag(*blocks).numpy())

    @torch.inference_mode()
    def log_loss(self, sources: Sequence[str], targets: Sequence[str]) -> tuple[float, int]:
        """Return the targets' negative log-likelihood in nats, and their tokens with each <eos>."""
        source, target = self._encode(sources, 0), self._encode(targets, 1)
        batches = pair_batches(Pairs.of(source, target), TOKENS_AT_ONCE, self.device)
        nll = sum(pair_loss(self.model, batch, Objective())[1].item() for batch in batches)
        return nll, len(target.values) + len(target)

    def _task(self, config: TrainConfig) -> MakeTask:
        sides = self.lexicon.tokenizers if config.subword_dropout else ()
        return partial(TranslationTask, halves=[side.halves() for side in sides])
