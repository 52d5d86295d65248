"""A translator that runs an exported model in CTranslate2."""

import os
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from seqcore.base.errors import InputError
from seqcore.base.ragged import Ragged
from seqcore.decoding.config import CPU_BATCH_SIZE, Search
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.inference.ctranslate2 import library, token_names
from seqcore.inference.ctranslate2.export import longest_output
from seqcore.inference.model_folder import ModelSettings
from seqcore.inference.text_processor import TextProcessor
from seqcore.inference.translator import Translator

_HYPOTHESES_ON_A_CORE = 100  # Larger batches are slower on a CPU.


def _threads() -> int:
    """Return how many cores to use. Ray tells a task its share through OMP_NUM_THREADS."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return (stated.isdecimal() and int(stated)) or len(os.sched_getaffinity(0))


class ExportedTranslator(Translator):
    title = "a CTranslate2 translator"

    def __init__(
        self, settings: ModelSettings, processor: TextProcessor, folder: Path, use_gpu: bool
    ) -> None:
        self.settings, self.processor, engine = settings, processor, library()
        source, target = (token_names(each.vocabulary.tokens) for each in processor.tokenizers)
        self._names, self._ids = np.array(source, object), {n: i for i, n in enumerate(target)}
        is_on_gpu = use_gpu and engine.get_cuda_device_count() > 0
        # One batch for each thread is many times faster than threads that share a batch.
        self.engine = engine.Translator(
            str(folder),
            device="cuda" if is_on_gpu else "cpu",
            inter_threads=1 if is_on_gpu else _threads(),
            intra_threads=1,
            max_queued_batches=-1,
        )

    def _check(self, search: Search) -> None:
        asked = {
            "exact": search.exact,
            "attention": search.attention,
            "glossary": search.has_glossary,
        }
        if refused := [name for name, is_asked in asked.items() if is_asked]:
            raise InputError(
                f"CTranslate2 cannot do `{refused[0]}`. Use the model that this was exported from."
            )

    def _hypotheses(self, result: Any, limit: int, penalty: float) -> list[Hypothesis]:
        """Return one row's hypotheses, cut to its `limit`, since a batch has only one limit."""
        scores = result.scores or [0.0] * len(result.hypotheses)
        return [
            Hypothesis([self._ids[name] for name in names[:limit]], s * (len(names) + 1) ** penalty)
            for names, s in zip(result.hypotheses, scores, strict=True)
        ]

    def _search(self, sources: Ragged, search: Search) -> list[list[Hypothesis]]:
        decode, most = search.decode, longest_output(self.settings)
        names = self._names[sources.values].tolist()
        rows = [names[start:end] for start, end in pairwise(sources.offsets.tolist())]
        limits = [min(decode.limit(len(row)), most) for row in rows]
        # The longest rows go first, so that no thread is still busy with them at the end.
        order, pending = np.argsort(-sources.lengths, kind="stable").tolist(), []
        size = search.batch_size or CPU_BATCH_SIZE
        if self.engine.device == "cpu":
            size = min(size, max(_HYPOTHESES_ON_A_CORE // decode.beam, 1))
        for at in range(0, len(order), size):
            pending += self.engine.translate_batch(
                [rows[row] for row in order[at : at + size]],
                asynchronous=True,
                beam_size=decode.beam,
                num_hypotheses=search.n_best,
                length_penalty=decode.length_penalty,
                max_input_length=0,
                max_decoding_length=limits[order[at]],
                return_scores=search.has_scores,
            )
        by_row = {
            row: self._hypotheses(each.result(), limits[row], decode.length_penalty)
            for row, each in zip(order, pending, strict=True)
        }
        return [by_row[row] for row in range(len(rows))]
