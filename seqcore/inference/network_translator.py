"""A translator whose network runs in torch, alone or in an ensemble."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from seqcore.base.errors import InputError
from seqcore.base.memory import explain_out_of_memory
from seqcore.base.ragged import Ragged
from seqcore.decoding.config import Search
from seqcore.decoding.constrained import constrained_search
from seqcore.decoding.ensemble import Ensemble
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.decoding.interface import SizedDecoder
from seqcore.decoding.quotas import QuotaDecoder
from seqcore.decoding.search import search_rows
from seqcore.inference.alignment import Alignment
from seqcore.inference.network import NetworkModel, target_log_probs, tokens_at_once
from seqcore.inference.translator import NO_EXPORTS_IN_ENSEMBLES, Searched, Translator
from seqcore.metrics.sums import ScoredRow, Sums, repair_sums
from seqcore.models.devices import autocast, to_device
from seqcore.models.interfaces import TranslatorNetwork
from seqcore.models.packing import PackedTokens
from seqcore.text.directions import Direction
from seqcore.tokenizers.special_tokens import BOS, EOS
from seqcore.training.batching import sorted_batches
from seqcore.training.objectives.translation import TranslationPairs

_LOGITS_AT_ONCE = 1 << 22
_LESS_MEMORY = "Use a narrower beam or shorter lines."


def _text_rules(model: Translator) -> dict[str, object]:
    """Return what the models of an ensemble must have in common."""
    return {
        "languages": model.settings.languages,
        "cleaning": model.settings.clean,
        "prompt": model.processor.tokenizers[0].special,
        "vocabulary": [each.vocabulary.tokens for each in model.processor.tokenizers],
    }


class NetworkTranslator(Translator, NetworkModel[TranslatorNetwork]):
    commands = (*Translator.commands, "export")
    can_force_terms = True
    _others: Sequence["NetworkTranslator"] = ()

    def _turn_to(self, direction: Direction) -> None:
        super()._turn_to(direction)
        self.model = copy.copy(self.model)  # The copy shares every layer.
        self.model.special = self.processor.tokenizers[0].special
        self._others = [each.in_direction(*direction) for each in self._others]

    def ensemble(self, *others: Translator) -> Self:
        ensemble = copy.copy(self)
        for other in others:
            if not isinstance(other, NetworkTranslator):
                raise InputError(NO_EXPORTS_IN_ENSEMBLES)
            if self.settings.languages in other.directions:
                other = other.in_direction(*self.settings.languages)
            for name, value in _text_rules(other).items():
                if value != _text_rules(self)[name]:
                    raise InputError(
                        f"The models of an ensemble differ in their {name}. Train each with "
                        "tokenizer.from set to the first."
                    )
            # If one model was trained on single sentences, the ensemble must split paragraphs.
            if other.settings.decode.splits_sentences:
                decode = replace(ensemble.settings.decode, split_sentences=True)
                ensemble.settings = replace(ensemble.settings, decode=decode)
            if not other.settings.learns_codes:
                ensemble.settings = replace(ensemble.settings, learns_codes=False)
            ensemble._others = [*ensemble._others, other, *other._others]
        return ensemble

    @property
    def _decoder(self) -> SizedDecoder[Any]:
        return Ensemble([x.model for x in (self, *self._others)]) if self._others else self.model

    @property
    def has_attention(self) -> bool:
        return self.model.has_attention

    def _check(self, search: Search) -> None:
        if search.attention and not self.has_attention:
            raise InputError(
                "This model gives no attention weights. Only seqmill's own networks do, unless "
                'their model.attention is "none".'
            )

    @contextmanager
    def _searching(self) -> Iterator[None]:
        device = self.device
        with explain_out_of_memory(device, _LESS_MEMORY), autocast(device, self.search_dtype):
            yield

    def _search(self, sources: Ragged, search: Search) -> list[Searched]:
        banned = *self.processor.tokenizers[1].banned_ids, *search.banned
        options = search.n_best, search.batch_size, banned, search.exact, self.model.special
        decoder: SizedDecoder[Any] = self._decoder
        decoder = QuotaDecoder(decoder, search.copied) if search.copied else decoder
        with self._searching():
            outputs = search_rows(
                decoder, sources, search.decode, self.device, *options, search.sampling
            )
        return [(range(len(sources)), outputs)]

    def _constrained_search(
        self, source: Ragged, phrases: list[list[int]], search: Search
    ) -> list[Hypothesis]:
        special = self.model.special
        with self._searching():
            return constrained_search(
                self._decoder,
                to_device(special.source.around(source).padded(special.pad), self.device),
                search.decode.limit(len(source.values)),
                phrases,
                width=max(search.decode.beam, 2),
                n_best=search.n_best,
                banned=(*self.processor.tokenizers[1].banned_ids, *search.banned),
                word_tails=self.text[self.settings.languages].target.word_tails,
                special=special,
            )

    @torch.inference_mode()
    def _align(self, sources: list[list[int]], outputs: list[list[int]]) -> Alignment:
        """Return a line's attention. It is block-diagonal, as each part was translated alone."""
        blocks, tag = [], self.model.special.source.before
        sources = [[*tag, *source] for source in sources]
        for source, output in zip(sources, outputs, strict=True):
            rows = (
                torch.tensor([ids], device=self.device) for ids in ([*source, EOS], [BOS, *output])
            )
            blocks.append(self.model.attention(*map(PackedTokens.from_padded, rows))[0].cpu())
        source_tokens, output_tokens = (
            [tokenizer.vocabulary.tokens[each] for part in parts for each in (*part, EOS)]
            for tokenizer, parts in zip(self.processor.tokenizers, (sources, outputs), strict=True)
        )
        return Alignment(source_tokens, output_tokens, torch.block_diag(*blocks).numpy())

    @torch.inference_mode()
    def likelihoods(self, sources: Sequence[str], targets: Sequence[str]) -> list[Sums]:
        sides = self._encode_pairs(sources, targets)
        # A published network fails on more tokens than it has positions for.
        limit = self.settings.max_length if self.settings.is_published else None
        pairs = TranslationPairs.of(*sides, self.model.special, limit)
        sizes = np.maximum(pairs.source.lengths, pairs.inputs.lengths)
        totals = np.zeros(len(sources))
        for rows in sorted_batches(sizes, tokens_at_once(self.model), is_padded=True):
            batch = pairs.take(rows)
            source, inputs = self._packer().pack(batch.source, batch.inputs)
            outputs = to_device(inputs.lay_out(batch.targets), self.device)
            states = self.model(source, inputs)
            log_probs = target_log_probs(self.model, states, outputs, _LOGITS_AT_ONCE)
            by_row = inputs.layout.to_rows(log_probs[:, None])[..., 0]
            totals[rows] = by_row.masked_fill(~inputs.layout.is_real(), 0).cpu().double().sum(1)
        counted = zip(totals.tolist(), pairs.targets.lengths.tolist(), strict=True)
        return [{"log_prob": log_prob, "answers": tokens} for log_prob, tokens in counted]

    def measure_rows(self, sides: Sequence[Sequence[str]]) -> list[ScoredRow]:
        sources, references = sides
        rows = zip(self.likelihoods(sources, references), self.best(sources), strict=True)
        return [ScoredRow(sums | repair_sums(bool(x.repairs)), x.text) for sums, x in rows]
