"""Judges from a sample of its training rows whether a translator was trained on paragraphs."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from seqcore.base.prefetch import run_prefetched
from seqcore.inference.model_folder import ModelSettings
from seqcore.text.columns import Words
from seqcore.text.filters.reasons import Reason
from seqcore.text.sentence_splitting import SentenceSplitter
from seqcore.training.config import TrainConfig
from seqmill.engine.runner import Runner, Step
from seqmill.stages.filter.results import KeptRows
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import UnitMetadata

log = logging.getLogger(__name__)

# The share of rows that have several sentences is up to 5% in corpora of sentences, 20% in Bible
# verses, and 30% or more in manuals. The threshold errs towards splitting lines, because a model
# that is given more sentences at once than it was trained on leaves some out.
_SHARE_FOR_PARAGRAPHS = 0.25
_MAX_SHARDS, _ROWS_PER_SHARD = 32, 2000
_READ_AHEAD = 3  # Shards. With their masks, they are fewer than a process may pin in the cache.


def _sample(kept: KeptRows) -> list[Words]:
    rows = np.flatnonzero(kept.reasons() == Reason.KEPT)
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_ROWS_PER_SHARD])
    # Splitting the text again leaves the shard's other words out, which saves encoding them.
    return [Words.split(side.text()) for side in kept.read(rows)[1]]


@dataclass(frozen=True)
class RowSample:
    """A bounded sample in which each row counts as often as training reads it."""

    # Each with its relative weight in an epoch, and the language of its first side.
    shards: Sequence[tuple[KeptRows, float, str]]
    vocabularies: Vocabularies
    max_length: int | None  # Training leaves out the rows that are longer.

    @classmethod
    def of(
        cls,
        kept: Sequence[KeptRows],
        rows_per_epoch: Sequence[float],
        languages: Sequence[str],
        vocabularies: Vocabularies,
        config: TrainConfig,
    ) -> "RowSample":
        """`rows_per_epoch` has each shard's number of rows times its source's weight."""
        sizes = np.array(rows_per_epoch, float)
        if np.count_nonzero(sizes) > _MAX_SHARDS:
            # Pick the shards at evenly spaced places in an epoch, so a larger one is likelier.
            places = (np.arange(_MAX_SHARDS) + 0.5) * sizes.sum() / _MAX_SHARDS
            sizes = np.bincount(np.searchsorted(sizes.cumsum(), places), minlength=len(sizes))
        chosen = [
            (kept[at], float(sizes[at]), languages[at]) for at in np.flatnonzero(sizes).tolist()
        ]
        max_length = config.max_length if config.too_long == "drop" else None
        return cls(chosen, vocabularies, max_length)

    def share_of_paragraphs(self) -> float:
        """Return the share of the rows whose source has several sentences."""
        processor = self.vocabularies.processor()
        paragraphs = total = 0.0
        samples = run_prefetched((partial(_sample, kept) for kept, *_ in self.shards), _READ_AHEAD)
        for sides, (_, size, language) in zip(samples, self.shards, strict=True):
            splitter = SentenceSplitter(language)
            lengths = np.max([ids.lengths for ids in processor.encode(sides, False)], axis=0)
            texts = sides[0].text().filter(lengths <= (self.max_length or np.inf)).to_pylist()
            weight = size / len(lengths)
            paragraphs += sum(len(splitter.split(text)) > 1 for text in texts) * weight
            total += len(texts) * weight
        return paragraphs / total if total else 0.0


def with_splitting(settings: ModelSettings, share: float) -> ModelSettings:
    """Return the settings for a model with that share of paragraphs among its training rows."""
    decode = replace(settings.decode, split_sentences=share < _SHARE_FOR_PARAGRAPHS)
    return replace(settings, decode=decode)


def measure(folder: Path, sample: RowSample) -> UnitMetadata:
    metadata = {"share": sample.share_of_paragraphs()}
    (folder / "paragraphs.json").write_text(json.dumps(metadata))
    return metadata


MEASURE = Step("evaluate.paragraphs", 1, measure)


def decide(runner: Runner, settings: ModelSettings, sample: RowSample | None) -> ModelSettings:
    """Return the settings with `decode.split_sentences` decided, unless the job has set it.

    A parent's training rows do not count, because a network that is trained on single sentences
    soon forgets how to write longer texts.
    """
    if sample is None or settings.decode.split_sentences is not None:
        return settings
    share = runner.one(MEASURE, sample=sample).metadata.get("share", 0.0)
    settings = with_splitting(settings, share)
    if not settings.decode.split_sentences:
        log.info(
            "%.0f%% of the training rows have several sentences, so this model gets lines whole.",
            100 * share,
        )
    return settings
