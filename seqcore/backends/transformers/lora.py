"""LoRA (Hu et al. 2021) on every inner matrix, by peft, and the rows of any new tokens."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.backends.transformers.weights import inner_layers
from seqcore.base.importing import import_extra
from seqcore.models.kernels.linear import linear
from seqcore.tokenizers.published.library import quiet_transformers

# An update is scaled by this over the rank, so the best learning rate hardly depends on the rank.
_ALPHA = 32
_ADAPTER, _NEW_ROWS = "default", "new_token_rows"


class _NewRows(nn.Module):
    """Trains some rows of a frozen table of tokens, by hooks on the layers that share the table.

    peft's own way copies the whole table in every pass, and so in every step of a search.
    """

    ids: Tensor
    slots: Tensor

    def __init__(self, table_name: str, table: Tensor, ids: Sequence[int]) -> None:
        super().__init__()
        self.table_name = table_name
        self.change = nn.Parameter(torch.zeros(len(ids), table.shape[1]))
        slots = torch.zeros(len(table), dtype=torch.long)  # 0 for a token that is not new.
        slots[list(ids)] = torch.arange(1, len(ids) + 1)
        self.register_buffer("ids", torch.tensor(ids), persistent=False)
        self.register_buffer("slots", slots, persistent=False)

    def after(self, layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        if isinstance(layer, nn.Embedding):
            change = F.embedding(self.slots[inputs[0]], F.pad(self.change, (0, 0, 1, 0)))
            return output + (change * getattr(layer, "embed_scale", 1)).to(output.dtype)
        return output.index_add_(-1, self.ids, F.linear(inputs[0], self.change).to(output.dtype))


def _train_rows(model: Any, ids: Sequence[int]) -> None:
    ends = model.get_input_embeddings(), model.get_output_embeddings()
    tables, all_rows = {id(end.weight) for end in ends if end is not None}, []
    for name, table in list(model.named_parameters()):
        if id(table) in tables and not table.requires_grad:
            all_rows.append(rows := _NewRows(name, table, ids))
            for layer in model.modules():
                if getattr(layer, "weight", None) is table:
                    layer.register_forward_hook(rows.after)
    # A ModuleList would be taken for the network's repeated layers.
    model.add_module(_NEW_ROWS, nn.Sequential(*all_rows))


@cache
def _lora_linear() -> type:
    class LoraLinear(import_extra("transformers", "peft").tuners.lora.Linear):  # type: ignore[misc]
        def forward(self, x: Tensor) -> Tensor:
            """Add the update in place. peft's three passes over the output cost a CPU 5%."""
            rows, base = x.flatten(0, -2), self.base_layer
            narrow = self.lora_A[_ADAPTER](rows) * self.scaling[_ADAPTER]
            output, up = linear(rows, base.weight, base.bias), self.lora_B[_ADAPTER].weight
            output.addmm_(narrow.to(output.dtype), up.T.to(output.dtype))
            return output.unflatten(0, x.shape[:-1])

    return LoraLinear


def add_lora(model: Any, rank: int, new_ids: Sequence[int], also_trained: Collection[str]) -> None:
    """Freeze the model, but for adapters, the new tokens' rows and the weights of these names."""
    peft = import_extra("transformers", "peft")
    config = peft.LoraConfig(r=rank, lora_alpha=_ALPHA, target_modules=list(inner_layers(model)))
    config._register_custom_module({nn.Linear: _lora_linear()})  # peft documents this method.
    with quiet_transformers():
        peft.inject_adapter_in_model(config, model, _ADAPTER)
    for name, weight in model.named_parameters():
        if weight.requires_grad or name in also_trained:
            weight.data = weight.data.float()
            weight.requires_grad_(True)
    if new_ids:
        _train_rows(model, new_ids)


@torch.no_grad()
def merged_weights(model: Any) -> dict[str, Tensor]:
    """Return the weights of the plain model that computes the same, in fp32 on the host."""
    on_host: dict[int, Tensor] = {}
    weights = {}
    for name, each in model.state_dict(keep_vars=True).items():
        if ".lora_" not in name and not name.startswith(_NEW_ROWS):
            if id(each) not in on_host:  # Tied weights must stay one tensor.
                dtype = torch.float32 if each.is_floating_point() else each.dtype
                on_host[id(each)] = each.detach().to("cpu", dtype, copy=True)
            weights[name.replace(".base_layer.", ".")] = on_host[id(each)]
    for name, module in model.named_modules():
        if hasattr(module, "get_delta_weight"):
            weights[f"{name}.weight"] += module.get_delta_weight(_ADAPTER).cpu()
        elif isinstance(module, _NewRows):
            weights[module.table_name].index_add_(0, module.ids.cpu(), module.change.cpu())
    return weights
