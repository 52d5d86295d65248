"""Builds Transformers models from tensors, and finds their layers."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from seqcore.base.errors import UnusableModelError
from seqcore.tokenizers.published.library import quiet_transformers

Tensors = Mapping[str, Tensor]


def model_class(auto_class: str, config: Any) -> Any:
    with quiet_transformers() as library:
        by_config = getattr(library, auto_class)._model_mapping
        if type(config) not in by_config:
            raise UnusableModelError(
                f'Transformers has no {auto_class} for "{config.model_type}" models.'
            )
        return by_config[type(config)]


def empty_model(auto_class: str, config: Any) -> Any:
    """Return a model whose tensors have shapes, and take no memory."""
    with quiet_transformers(), torch.device("meta"):
        return model_class(auto_class, config)(copy.deepcopy(config))


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise UnusableModelError(
            f"Its weights are damaged ({error}). Get the model anew."
        ) from error


def build_model(
    auto_class: str, config: Any, weights: Tensors, dtype: torch.dtype, **options: Any
) -> tuple[Any, set[str]]:
    """Return the model, and the names of its head's tensors that `weights` do not have."""
    with quiet_transformers():
        model, report = model_class(auto_class, config).from_pretrained(
            None,
            config=copy.deepcopy(config),
            state_dict=dict(weights),
            dtype=dtype,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            use_kernels=False,  # Transformers would download kernels from the Hub, and run them.
            **options,
        )
    missing = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    body = "" if model.base_model is model else f"{model.base_model_prefix}."
    # Only classifiers use the pooler, so a masked model's file may not have one.
    if lacking := sorted(x for x in missing if x.startswith(body) and ".pooler." not in x):
        raise UnusableModelError(
            f"Its weights do not fit its config: {len(lacking)} tensor(s) are missing or have "
            f"another shape, such as {lacking[0]}. Get the model anew."
        )
    return model, missing


def distinct(weights: Tensors) -> dict[str, Tensor]:
    """Keep a tied tensor under its first name alone. Transformers ties it again when it loads."""
    names: dict[object, str] = {}
    for name, each in weights.items():
        names.setdefault((each.data_ptr(), each.shape, each.stride()), name)
    return {name: weights[name].contiguous() for name in names.values()}


def repeated_layers(model: Any) -> dict[str, nn.Module]:
    """Return the blocks by name: the members of each outermost list of layers."""
    blocks: dict[str, nn.Module] = {}
    for name, module in model.named_modules():
        is_nested = any(name.startswith(f"{outer}.") for outer in blocks)
        if isinstance(module, nn.ModuleList) and not is_nested:
            blocks |= {f"{name}.{index}": each for index, each in enumerate(module)}
    return blocks


def inner_layers(model: Any) -> dict[str, Any]:
    """Return the blocks' linear layers by name."""
    with quiet_transformers() as library:
        kinds = nn.Linear, library.Conv1D
    return {
        name: layer
        for prefix, block in repeated_layers(model).items()
        for name, layer in block.named_modules(prefix=prefix)
        if isinstance(layer, kinds)
    }
