"""Hugging Face Transformers: Marian for post-norm, and the similar Pegasus for pre-norm.

It trains in a bare loop with fused AdamW, on batches of one length, which need little padding.
"""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import load_file
from torch import Tensor

from benchmarks.trial import Trial, TrialResult, serve
from seqcore.base.ragged import Ragged
from seqcore.decoding.config import DecodeConfig
from seqcore.decoding.threads import map_in_threads
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD
from seqcore.training.batching import row_sizes, sorted_batches

_PROJECTIONS = {
    "self_attention.query_key_value": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_attention.output": ["self_attn.out_proj"],
    "source_attention.query": ["encoder_attn.q_proj"],
    "source_attention.key_value": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "source_attention.output": ["encoder_attn.out_proj"],
    "expand": ["fc1"],
    "contract": ["fc2"],
}
_NORMS = {
    "after_self": "self_attn_layer_norm",
    "after_source": "encoder_attn_layer_norm",
    "after_feed": "final_layer_norm",
}


def _model(trial: Trial) -> Any:
    shape = trial.model
    sizes = {"layers": shape["layers"], "attention_heads": shape["heads"], "ffn_dim": shape["ff"]}
    config = transformers.AutoConfig.for_model(
        "marian" if shape["norm"] == "post" else "pegasus",
        **{f"{stack}_{key}": n for stack in ("encoder", "decoder") for key, n in sizes.items()},
        vocab_size=trial.vocabulary,
        d_model=shape["dim"],
        dropout=shape["dropout"],
        activation_function="relu",
        scale_embedding=True,
        pad_token_id=PAD,
        eos_token_id=EOS,
        forced_eos_token_id=EOS,
        decoder_start_token_id=BOS,
    )
    attention = trial.options["attention"]
    model = transformers.AutoModelForSeq2SeqLM.from_config(config, attn_implementation=attention)
    return model.to(trial.device)


def _padded(rows: Ragged, trial: Trial) -> Tensor:
    return torch.from_numpy(rows.padded(PAD)).to(trial.device, non_blocking=True)


def train(trial: Trial) -> TrialResult:
    model, sides = _model(trial).train(), [trial.rows("source"), trial.rows("target")]
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, betas=(0.9, 0.98), fused=True)
    by_length = sorted_batches(row_sizes(sides), trial.batch, is_padded=True)
    order = cycle(np.random.default_rng(1).permutation(len(by_length)))

    def loss(source: Tensor, inputs: Tensor, targets: Tensor) -> Tensor:
        logits = model(source, source != PAD, inputs, use_cache=False).logits.flatten(0, 1)
        return F.cross_entropy(logits, targets.flatten(), ignore_index=PAD, label_smoothing=0.1)

    forward = torch.compile(loss, dynamic=True) if trial.options.get("compile") else loss

    dtype = torch.float16 if trial.precision == "fp16" else torch.bfloat16

    def step() -> int:
        chosen = by_length[next(order)]
        source, target = (side.take(chosen) for side in sides)
        rows = source.framed(last=EOS), target.framed(first=BOS), target.framed(last=EOS)
        with torch.autocast(trial.device, dtype, enabled=trial.precision != "fp32"):
            value = forward(*(_padded(each, trial) for each in rows))
        value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return len(rows[2].values)

    return {"rate": trial.tokens_per_second(step)}


def _renamed(weights: dict[str, Tensor], layers: int, stack: str) -> Iterator[tuple[str, Tensor]]:
    """Yield one stack of seqmill's weights under Transformers' names."""
    our_norms, peer_norms = [], []
    for layer in (f"{stack}.layers.{index}" for index in range(layers)):
        for name, parts in _PROJECTIONS.items():
            for kind in ("weight", "bias"):
                if (whole := weights.get(f"{layer}.{name}.{kind}")) is not None:
                    names = (f"{layer}.{part}.{kind}" for part in parts)
                    yield from zip(names, whole.chunk(len(parts)), strict=True)
        present = [name for name in _NORMS if f"{layer}.{name}.gain" in weights]
        our_norms += [f"{layer}.{name}" for name in present]
        peer_norms += [f"{layer}.{_NORMS[name]}" for name in present]
    # With pre-norm, each norm belongs to the sublayer after it.
    if f"{stack}.entry.norm.gain" in weights:
        our_norms, peer_norms = (
            [f"{stack}.entry.norm", *our_norms],
            [*peer_norms, f"{stack}.layer_norm"],
        )
    for our_name, peer_name in zip(our_norms, peer_norms, strict=True):
        yield f"{peer_name}.weight", weights[f"{our_name}.gain"]
        yield f"{peer_name}.bias", weights[f"{our_name}.bias"]


def decode(trial: Trial) -> TrialResult:
    model, rows = _model(trial).eval(), trial.rows("source")
    weights = load_file(Path(trial.folder) / "weights.safetensors")
    state = {"shared.weight": weights["tokens.table"]}
    for stack in ("encoder", "decoder"):
        state.update(_renamed(weights, trial.model["layers"], stack))
    assert not model.model.load_state_dict(state, strict=False).unexpected_keys
    model.to(torch.bfloat16 if trial.precision == "bf16" else torch.float32)
    outputs: dict[int, list[int]] = {}

    @torch.inference_mode()
    def search(chosen: np.ndarray) -> None:
        source = _padded(rows.take(chosen).framed(last=EOS), trial)
        limit = DecodeConfig().limit(source.shape[1] - 1) + 1
        generated = model.generate(
            source, attention_mask=source != PAD, num_beams=trial.beam, max_new_tokens=limit
        )
        for row, tokens in zip(chosen, generated.tolist(), strict=True):
            outputs[row] = [token for token in tokens if token > EOS]

    search(np.arange(8))
    started, order = trial.clock(), np.argsort(rows.lengths, kind="stable")
    batches = np.split(order, range(trial.batch, len(rows), trial.batch))[::-1]
    if trial.options["side_by_side"]:
        map_in_threads(search, batches, torch.device(trial.device), Event())
    else:
        list(map(search, batches))
    rate = len(rows) / (trial.clock() - started)
    return {"rate": rate, "outputs": [outputs[row] for row in range(len(rows))]}


if __name__ == "__main__":
    serve(train=train, decode=decode)
