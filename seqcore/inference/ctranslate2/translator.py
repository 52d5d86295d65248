"""A translator that runs an exported model in CTranslate2."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from seqcore.base.errors import InputError
from seqcore.base.ragged import Ragged
from seqcore.base.work_done import current_listener
from seqcore.decoding.config import CPU_BATCH_SIZE, Search
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.inference.ctranslate2 import library, token_names
from seqcore.inference.directed_text import DirectedText
from seqcore.inference.model_folder import ModelSettings
from seqcore.inference.text_processor import TextProcessor
from seqcore.inference.translator import Searched, Translator
from seqcore.metrics.sums import Sums

_HYPOTHESES_ON_A_CORE = 100  # Larger batches are slower on a CPU.
_ROWS_IN_A_GROUP = 512  # Decoding a group has a fixed cost, and the last one overlaps no search.
SCORING_OPTIONS = {"max_batch_size": 512, "batch_type": "tokens", "max_input_length": 0}


def _threads() -> int:
    """Return how many cores to use. Ray tells a task its share through OMP_NUM_THREADS."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return (stated.isdecimal() and int(stated)) or len(os.sched_getaffinity(0))


class ExportedTranslator(Translator):
    title = "a CTranslate2 translator"

    def __init__(
        self, settings: ModelSettings, processor: TextProcessor, folder: Path, use_gpu: bool
    ) -> None:
        self.text, engine = DirectedText(settings, processor), library()
        self.settings, self.processor = self.text.directed(settings, settings.row_languages)
        source, target = (self._token_names(x.vocabulary.tokens) for x in self.processor.tokenizers)
        self._names = np.array(source, object), np.array(target, object)
        self._ids = {name: index for index, name in enumerate(target)}
        is_on_gpu = use_gpu and engine.get_cuda_device_count() > 0
        # One batch for each thread is many times faster than threads that share a batch.
        self.engine = getattr(engine, self._engine_class())(
            str(folder),
            device="cuda" if is_on_gpu else "cpu",
            inter_threads=1 if is_on_gpu else _threads(),
            intra_threads=1,
            max_queued_batches=-1,
        )

    def _engine_class(self) -> str:
        return "Translator"

    def _token_names(self, tokens: Sequence[str]) -> Sequence[str]:
        return token_names(tokens)

    def _spell(self, rows: Ragged, side: int) -> list[list[str]]:
        names = self._names[side][rows.values].tolist()
        return [names[start:end] for start, end in pairwise(rows.offsets.tolist())]

    def _longest_output(self, source_tokens: int) -> int:
        """Return the most tokens for which the export has positions."""
        return self.settings.decode.limit(self.settings.max_length)

    def _framed(self, sources: Ragged) -> Ragged:
        """Put any language tag before each row. The export adds <eos> itself."""
        return sources.surrounded(self.processor.tokenizers[0].special.source.before, ())

    def _submit(self, rows: list[list[str]], limit: int, **options: Any) -> list[Any]:
        limits = {"max_input_length": 0, "max_decoding_length": limit}
        return list(self.engine.translate_batch(rows, **options, **limits))

    def _outputs(self, result: Any) -> list[list[int]]:
        return [[self._ids[name] for name in names] for names in result.hypotheses]

    def _check(self, search: Search) -> None:
        asked = {
            "exact": search.exact,
            "attention": search.attention,
            "sample": search.sampling,  # Its threads share one generator, so no seed would hold.
        }
        if refused := [name for name, is_asked in asked.items() if is_asked]:
            raise InputError(
                f"CTranslate2 cannot do `{refused[0]}`. Use the model that this was exported from."
            )

    def _token_log_probs(self, sources: Ragged, targets: Ragged) -> list[list[float]]:
        """Return the log-probability of each target's tokens, and then of its <eos>."""
        rows = self._spell(self._framed(sources), 0), self._spell(targets, 1)
        return [each.log_probs for each in self.engine.score_batch(*rows, **SCORING_OPTIONS)]

    def likelihoods(self, sources: Sequence[str], targets: Sequence[str]) -> list[Sums]:
        given, written = self._encode_pairs(sources, targets)
        given = given.truncated(self.settings.max_length)
        limits = np.array(list(map(self._longest_output, given.lengths.tolist())), np.int64)
        rows = self._token_log_probs(given, written.truncated(limits - 1))
        return [{"log_prob": sum(row), "answers": len(row)} for row in rows]

    def _hypotheses(self, result: Any, limit: int, penalty: float) -> list[Hypothesis]:
        """Return one row's hypotheses, cut to its `limit`, since a batch has only one limit."""
        outputs = self._outputs(result)
        scored = zip(outputs, result.scores or [0.0] * len(outputs), strict=True)
        return [Hypothesis(ids[:limit], s * (len(ids) + 1) ** penalty) for ids, s in scored]

    def _options(self, search: Search, spent: Sequence[int] = ()) -> dict[str, Any]:
        return {
            "beam_size": search.decode.beam,
            "num_hypotheses": search.n_best,
            "length_penalty": search.decode.length_penalty,
            "suppress_sequences": [[self._names[1][x]] for x in (*search.banned, *spent)] or None,
        }

    def _within_quotas(self, source: Ragged, search: Search) -> list[Hypothesis]:
        """CTranslate2 cannot count tokens, so go on from before each one that is too many."""
        counts, names = Counter(source.values.tolist()), self._spell(self._framed(source), 0)
        quotas = {written: counts[read] for written, read in (search.copied or {}).items()}
        limit, prefix = search.decode.limit(len(source.values)), list[int]()
        while True:
            spent = [each for each, quota in quotas.items() if prefix.count(each) >= quota]
            spelled = self._spell(Ragged.from_lists([prefix]), 1)
            [result] = self._submit(
                names, limit, target_prefix=spelled, **self._options(search, spent)
            )
            best, *_ = outputs = self._outputs(result)
            excess = (at for at, x in enumerate(best) if best[:at].count(x) == quotas.get(x))
            if (at := next(excess, None)) is None:
                break
            prefix = best[:at]
        # The search's own scores leave out the prefix.
        repeated = source.take(np.zeros(len(outputs), np.int64))
        scores = map(sum, self._token_log_probs(repeated, Ragged.from_lists(outputs)))
        return list(map(Hypothesis, outputs, scores))

    def _search(self, sources: Ragged, search: Search) -> Iterator[Searched]:
        if search.copied:
            for row in range(len(sources)):
                yield [row], [self._within_quotas(sources.take(np.array([row])), search)]
            return
        decode, penalty = search.decode, search.decode.length_penalty
        names, lengths = self._spell(self._framed(sources), 0), sources.lengths.tolist()
        limits = {n: min(decode.limit(n), self._longest_output(n)) for n in set(lengths)}
        # The longest rows go first, so that no thread is still busy with them at the end.
        order = np.argsort(-sources.lengths, kind="stable").tolist()
        size = search.batch_size or CPU_BATCH_SIZE
        if self.engine.device == "cpu":
            size = min(size, max(_HYPOTHESES_ON_A_CORE // decode.beam, 1))
        pending = []
        for at in range(0, len(order), size):
            pending += self._submit(
                [names[row] for row in order[at : at + size]],
                limits[lengths[order[at]]],
                asynchronous=True,
                return_scores=search.has_scores,
                **self._options(search),
            )
        for at in range(0, len(order), _ROWS_IN_A_GROUP):
            rows, results = (each[at : at + _ROWS_IN_A_GROUP] for each in (order, pending))
            finished = zip(rows, [each.result() for each in results], strict=True)
            current_listener()(len(rows))
            yield rows, [self._hypotheses(x, limits[lengths[row]], penalty) for row, x in finished]
