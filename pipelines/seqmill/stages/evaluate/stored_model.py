"""A model whose parts are in the store, from which any task can load it."""

from dataclasses import dataclass

from seqcore.base.memory import keep_freed_memory
from seqcore.inference.loaded_model import LoadedModel
from seqcore.inference.model_folder import ModelSettings
from seqcore.loading import open_parts
from seqmill.cluster.placement import was_given_gpu
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import StoredPath


@dataclass(frozen=True)
class StoredModel:
    settings: ModelSettings
    vocabularies: Vocabularies
    weights: StoredPath

    def open(self, use_gpu: bool) -> LoadedModel:
        if self.settings.is_network:
            keep_freed_memory()
        processor, use_gpu = self.vocabularies.processor(), use_gpu and was_given_gpu()
        return open_parts(self.settings, processor, self.weights.path, use_gpu)
