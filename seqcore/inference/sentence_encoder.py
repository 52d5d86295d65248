"""A sentence-transformers model, which says how near two texts are in meaning."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from seqcore.base.importing import import_extra
from seqcore.inference.network import best_device
from seqcore.models.devices import autocast, inference_dtype

# A CPU gains nothing from larger batches, and loses by their padding.
_TEXTS_AT_ONCE = {"cpu": 16, "cuda": 256}


class SentenceEncoder:
    def __init__(self, folder: Path, use_gpu: bool) -> None:
        library = import_extra("transformers", "sentence_transformers")
        self._device = best_device(use_gpu)
        import_extra("transformers").logging.disable_progress_bar()
        self._model = library.SentenceTransformer(
            str(folder), device=self._device.type, local_files_only=True
        )

    def _embed(self, texts: Sequence[str]) -> torch.Tensor:
        """Return unit vectors. Batches go by length in tokens, which characters tell poorly."""
        model, size = self._model, _TEXTS_AT_ONCE[self._device.type]
        order = np.argsort([len(model.tokenizer.encode(text, **self._quiet)) for text in texts])
        batches = [
            [texts[row] for row in order[at : at + size]] for at in range(0, len(order), size)
        ]
        options = {"convert_to_tensor": True, "show_progress_bar": False, "batch_size": size}
        with autocast(self._device, inference_dtype(self._device)):
            vectors = torch.cat([model.encode(batch, **options) for batch in batches])
        return torch.nn.functional.normalize(vectors.float().cpu())[np.argsort(order)]

    @property
    def _quiet(self) -> dict[str, bool]:
        """Keep Transformers from warning of long texts, which the model cuts by itself."""
        return {"verbose": False} if hasattr(self._model.tokenizer, "model_max_length") else {}

    def cosines(self, first: Sequence[str], second: Sequence[str]) -> np.ndarray:
        places = {text: place for place, text in enumerate(dict.fromkeys([*first, *second]))}
        vectors = self._embed(list(places))
        left, right = (vectors[[places[text] for text in side]] for side in (first, second))
        return (left * right).sum(dim=1).numpy()
