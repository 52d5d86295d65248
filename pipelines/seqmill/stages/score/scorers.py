"""The steps that score a slice of rows with a model or a function, which each actor loads once."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.backends.direction import WantedDirection
from seqcore.base.batch_function import BatchFunction, numbers_for_rows
from seqcore.base.importing import import_function
from seqcore.base.memory import keep_freed_memory
from seqmill.cluster.placement import was_given_gpu
from seqmill.engine.runner import Setup, Step
from seqmill.engine.tables import read_table, side_columns, write_table
from seqmill.engine.user_code import UserCode
from seqmill.stages.translate import load_translator
from seqmill.store import StoredPath

VALUES = "values.arrow"
_MAX_CHARACTERS = 8000  # A translator's memory grows with the square of a row's length.


def score_slice(
    folder: Path,
    function: BatchFunction,
    texts: StoredPath,
    title: str,
    locate: Callable[[int], str],
    is_reversed: bool = False,
) -> None:
    sides = [side.to_pylist() for side in side_columns(read_table(texts.path), "text")]
    scores = numbers_for_rows(function, sides[::-1] if is_reversed else sides, title, locate)
    write_table(folder / VALUES, pa.table({"score": scores}))


def _load_function(code: UserCode) -> BatchFunction:
    return import_function(code.paths[0])


def _load_encoder(model: StoredPath) -> BatchFunction:
    from seqcore.inference.sentence_encoder import SentenceEncoder  # Only the actors need torch.

    keep_freed_memory()
    encoder = SentenceEncoder(model.path, was_given_gpu())
    return lambda first, second, *_: encoder.cosines(first, second)


def _load_likelihood(
    model: StoredPath, code: UserCode | None, direction: WantedDirection | None
) -> BatchFunction:
    translator = load_translator([model], code, direction)

    def mean_log_prob(*sides: Sequence[str]) -> np.ndarray:
        rows = translator.likelihoods(*([x[:_MAX_CHARACTERS] for x in side] for side in sides))
        return np.array([row["log_prob"] / row["answers"] for row in rows])

    return mean_log_prob


FUNCTION = Step("score.function", 1, score_slice, Setup(_load_function, ("code",)))
EMBEDDING = Step("score.embedding", 1, score_slice, Setup(_load_encoder, ("model",)))
TRANSLATOR = Step(
    "score.translator", 1, score_slice, Setup(_load_likelihood, ("model", "code", "direction"))
)
