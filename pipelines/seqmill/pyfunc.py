"""What `mlflow.pyfunc.load_model` imports to open a registered model."""

from collections.abc import Mapping
from pathlib import Path
from threading import Lock

import pandas as pd
from mlflow.exceptions import MlflowException

from seqcore.base.errors import InputError
from seqcore.inference.model_folder import read_settings
from seqcore.loading import load_model
from seqcore.tasks import TASKS


class _TextModel:
    def __init__(self, path: str) -> None:
        self._model, self._task = load_model(path), TASKS[read_settings(Path(path)).task]
        self._lock = Lock()  # One search uses every core, and sets torch's threads for the process.

    def predict(self, model_input: object, params: Mapping[str, object] | None = None) -> object:
        """Take lines as a list, or as the one column of a table, and give one value for each."""
        table = pd.DataFrame(model_input)
        lines = table.iloc[:, 0].fillna("").tolist() if len(table) else []
        try:
            with self._lock:
                return self._task.serve(self._model, lines, params or {})
        except InputError as error:  # A server then answers 400, with no traceback.
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _load_pyfunc(path: str) -> _TextModel:
    return _TextModel(path)
