"""From a task and a model's settings to a network with random weights."""

from importlib import import_module
from typing import Any

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.heads import CausalLm, LabelClassifier, MaskedLm

_HEADS = {"lm": CausalLm, "mlm": MaskedLm, "classify": LabelClassifier, "tag": LabelClassifier}


def _class(name: str | None) -> Any:
    module, _, attribute = str(name).partition(":")
    return getattr(import_module(f"{__package__}.{module}"), attribute)


def build_model(config: ModelConfig, sizes: VocabularySizes, task: str = "translate") -> Any:
    config, family = config.for_task(task), config.family
    if task not in _HEADS:
        return _class(family.vectors if task == "embed" else family.translator)(config, sizes)
    encoder = _class(family.two_way if config.bidirectional else family.one_way)
    return _HEADS[task](config, sizes, encoder)
