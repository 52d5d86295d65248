"""A published translator that was exported to CTranslate2."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from seqcore.base.ragged import Ragged
from seqcore.inference.ctranslate2.translator import SCORING_OPTIONS, ExportedTranslator
from seqcore.tokenizers.published.tokenizer import parts_of


class PublishedExport(ExportedTranslator):
    """CTranslate2 gets the tokenizer's own spellings, and each source with its frame."""

    @property
    def _is_causal(self) -> bool:
        return parts_of(self.processor.tokenizers[0]).architecture == "causal"

    @cached_property
    def _starts_differ(self) -> bool:
        """Whether the export leaves the decoder's first token to each request."""
        processors = (self.text[each].processor for each in self.text.directions)
        return len({each.tokenizers[0].special.start for each in processors}) > 1

    def _engine_class(self) -> str:
        return "Generator" if self._is_causal else "Translator"

    def _token_names(self, tokens: Sequence[str]) -> Sequence[str]:
        return tokens

    def _longest_output(self, source_tokens: int) -> int:
        tokenizer = self.processor.tokenizers[0]
        used = source_tokens + len(tokenizer.special.source) if self._is_causal else 0
        return parts_of(tokenizer).positions - used - len(tokenizer.special.target)

    def _spelled(self, ids: Sequence[int]) -> list[str]:
        return [self._names[0][each] for each in ids]

    def _framed(self, sources: Ragged) -> Ragged:
        return self.processor.tokenizers[0].special.source.around(sources)

    def _submit(self, rows: list[list[str]], limit: int, **options: Any) -> list[Any]:
        special = self.processor.tokenizers[0].special
        opening = special.target.before
        options["end_token"] = self._spelled([special.eos, *special.other_ends])
        options["return_end_token"] = True  # It may hold the last word, before a line break.
        if self._is_causal:
            limits = {"max_length": limit, "min_length": 1, "include_prompt_in_result": False}
            return list(self.engine.generate_batch(rows, **options, **limits))
        prefix = (special.start, *opening) if self._starts_differ else opening
        options["target_prefix"] = [self._spelled(prefix)] * len(rows) if prefix else None
        options["min_decoding_length"] = len(opening) + 1
        return super()._submit(rows, limit + len(opening), **options)

    def _token_log_probs(self, sources: Ragged, targets: Ragged) -> list[list[float]]:
        special = self.processor.tokenizers[0].special
        framed = special.target.around(targets)
        if self._is_causal:
            whole = self._spell(self._framed(sources).append_rows(framed), 0)
            rows = [each.log_probs for each in self.engine.score_batch(whole, **SCORING_OPTIONS)]
        else:
            started = framed.framed(special.start) if self._starts_differ else framed
            # The frame has the model's own ending, so the <eos> that CTranslate2 adds is left out.
            rows = [row[:-1] for row in super()._token_log_probs(sources, started)]
        counts = framed.lengths.tolist()
        return [row[-count:] for row, count in zip(rows, counts, strict=True)]  # Without a prompt.

    def _outputs(self, result: Any) -> list[list[int]]:
        special = self.processor.tokenizers[0].special
        outputs = result.sequences if self._is_causal else result.hypotheses
        # CTranslate2 has names of its own for a network's spare ids, which stand for no text.
        ids = ([self._ids[x] for x in names if x in self._ids] for names in outputs)
        return [[x for x in row[len(special.target.before) :] if x != special.eos] for row in ids]
