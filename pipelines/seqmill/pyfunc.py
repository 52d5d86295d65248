"""What `mlflow.pyfunc.load_model` imports to open a registered model."""

import pandas as pd

from seqcore.translator import Translator


class _TextToText:
    def __init__(self, translator: Translator) -> None:
        self._translator = translator

    def predict(self, model_input: object, params: object = None) -> list[str]:
        """Take lines as a list, or as the one column of a table."""
        table = pd.DataFrame(model_input)
        return self._translator.translate(
            table.iloc[:, 0].fillna("").tolist() if len(table) else []
        )


def _load_pyfunc(path: str) -> _TextToText:
    return _TextToText(Translator.load(path))
