"""What `mlflow.pyfunc.load_model` imports to open a registered model."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from seqcore.base.errors import InputError
from seqcore.inference.model_folder import read_settings
from seqcore.loading import load_model


def _score(model: Any, lines: list[str]) -> list[float]:
    """A request's lines have nothing to do with each other."""
    if not model.labels:
        return list(map(float, model.score(lines, separately=True).log_probs))
    rows = (line.rpartition("\t") for line in lines)
    return [float(model.score([text], label=label).log_probs[0]) for text, _, label in rows]


def _embed(model: Any, lines: list[str]) -> np.ndarray:
    vectors = np.zeros((len(lines), model.vectors.shape[1]), np.float32)
    for row, line in enumerate(lines):
        with suppress(InputError):  # What has no vector keeps its zeros.
            vectors[row] = model.vector(line)
    return vectors


_BY_TASK: dict[str, Callable[[Any, list[str]], Any]] = {
    "translate": lambda model, lines: model.translate(lines),
    "lm": _score,
    "mlm": lambda model, lines: [each.text for each in model.fill(lines)],
    "classify": lambda model, lines: model.predict(model.rows_from(lines)),
    "tag": lambda model, lines: list(map(" ".join, model.predict(lines))),
    "embed": _embed,
}


class _FromText:
    def __init__(self, path: str) -> None:
        self._model, self._task = load_model(path), read_settings(Path(path)).task
        self._lock = Lock()  # One search uses every core, and sets torch's threads for the process.

    def predict(self, model_input: object, params: object = None) -> Any:
        """Take lines as a list, or as the one column of a table, and give one value for each."""
        table = pd.DataFrame(model_input)
        lines = table.iloc[:, 0].fillna("").tolist() if len(table) else []
        try:
            with self._lock:
                return _BY_TASK[self._task](self._model, lines)
        except InputError as error:  # A server then answers 400, with no traceback.
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _load_pyfunc(path: str) -> _FromText:
    return _FromText(path)
