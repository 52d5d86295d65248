"""What `mlflow.pyfunc.load_model` imports to open a registered model."""

import pandas as pd

from seqcore.language_model import LanguageModel
from seqcore.opening import Model, open_model
from seqcore.tagger import Tagger


class _FromText:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, model_input: object, params: object = None) -> list[str] | list[float]:
        """Take lines as a list, or as the one column of a table, and give one value for each."""
        table = pd.DataFrame(model_input)
        lines = table.iloc[:, 0].fillna("").tolist() if len(table) else []
        if isinstance(self._model, LanguageModel):
            return list(map(float, self._model.score(lines).log_probs))
        if isinstance(self._model, Tagger):
            return list(map(" ".join, self._model.predict(lines)))
        return self._model.translate(lines)


def _load_pyfunc(path: str) -> _FromText:
    return _FromText(open_model(path))
