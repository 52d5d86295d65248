"""One update of the weights: gradients, their sum over the workers, clipping and the optimizer."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor

from seqcore.models.devices import autocast
from seqcore.training.checkpoint import Tensors
from seqcore.training.config import TrainConfig
from seqcore.training.muon import Muon
from seqcore.training.objective import B, Objective, Update
from seqcore.training.strategy import Strategy

_INITIAL_LOSS_SCALE = 128.0


def _adamw(parameters: list[Tensor], weight_decay: float) -> torch.optim.AdamW:
    """Weight decay applies to matrices only, and not to biases and gains."""
    groups = [
        {"params": [each for each in parameters if each.ndim > 1], "weight_decay": weight_decay},
        {"params": [each for each in parameters if each.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    for each in parameters:  # torch would wait for the first step, and a checkpoint comes sooner.
        moments = {name: torch.zeros_like(each) for name in ("exp_avg", "exp_avg_sq")}
        optimizer.state[each] = {"step": each.new_zeros((), dtype=torch.float32), **moments}
    return optimizer


class WeightUpdater:
    """No value is read from the device, so the host never waits for it within a step."""

    def __init__(self, strategy: Strategy, config: TrainConfig, dtype: torch.dtype) -> None:
        self._strategy, self._config, self._dtype = strategy, config, dtype
        model, group, self._trained = strategy.model, strategy.group, strategy.trained
        inner = model.inner_matrices() if config.optimizer == "muon" else {}
        shapes = {self._trained[name]: x.shape for name, x in inner.items() if x.requires_grad}
        rest = [each for each in self._trained.values() if each not in shapes]
        self._optimizers: list[torch.optim.Optimizer] = [_adamw(rest, config.weight_decay)]
        if shapes:
            muon_dtype = dtype if dtype == torch.bfloat16 else next(iter(shapes)).dtype
            muon = Muon(shapes, config.weight_decay, muon_dtype, group, strategy.held)
            self._optimizers.append(muon)
        self._scaler = torch.GradScaler(
            group.device.type, _INITIAL_LOSS_SCALE, enabled=dtype == torch.float16
        )

    def apply(self, objective: Objective[B], update: Update[B], rate: float) -> Tensor:
        """Update the weights. Return each loss term's sum over all workers, then the gradient norm.

        If the norm is not finite, no worker changes its weights.
        """
        sums = self._backward(objective, update)
        sums, norm = self._clip(sums)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            # The scaler skips steps through this attribute, but it runs only in fp16.
            optimizer.found_inf = norm.isnan().float()  # type: ignore[attr-defined]
            self._scaler.unscale_(optimizer)
            self._scaler.step(optimizer)
            optimizer.zero_grad()
        self._scaler.update()
        return torch.cat([sums, norm[None]])

    def _backward(self, objective: Objective[B], update: Update[B]) -> Tensor:
        """Compute the gradients of the mean loss, and return this worker's sum of each term."""
        strategy, group = self._strategy, self._strategy.group
        passes, sums = strategy.passes(len(update.batches)), []
        for index in range(passes):
            is_real = index < len(update.batches)
            batch = update.batches[index] if is_real else update.spare_batch()
            with strategy.accumulating() if index < passes - 1 else nullcontext():
                # Kept casts would add up to a copy of every weight, which sharding is to avoid.
                with autocast(group.device, self._dtype, keeps_casts=False):
                    terms = strategy.root(partial(objective.losses, batch))
                # The strategy averages over the workers, and the loss needs their sum.
                weight = is_real * group.size / max(update.counts["loss"], 1)
                self._scaler.scale(terms["loss"] * weight).backward()
            sums.append(torch.stack([terms[name].detach() for name in update.counts]) * is_real)
        strategy.collect_gradients()
        return torch.stack(sums).sum(0)

    def _clip(self, sums: Tensor) -> tuple[Tensor, Tensor]:
        """Clip the gradients. Return the sums over all workers, and the norm or else NaN."""
        group = self._strategy.group
        gradients = [each.grad for each in self._trained.values() if each.grad is not None]
        squares = torch.stack(torch._foreach_norm(gradients)).square().sum()
        # Replicas average their norms too, since unlike processors would round them differently.
        squares *= self._strategy.held.count / group.size
        totals = group.all_reduce_sum(torch.cat([sums, squares[None]]))
        scale = self._scaler.scale(totals.new_ones(()))
        # Any infinite total makes the norm NaN. Clipping passes that on to every worker's
        # gradients, so all of their scalers take the same decision.
        norm = totals[-1].sqrt() / scale + 0 * totals.sum()
        factor = ((self._config.clip_norm or math.inf) / norm).clamp(max=1)
        if not factor.is_cpu or factor != 1:  # On a CPU, looking is free and can spare a pass.
            torch._foreach_mul_(gradients, factor)
        return totals[:-1], norm

    def _optimizer_state(self) -> Tensors:
        return {
            f"{name}/{key}": value
            for name, parameter in self._trained.items()
            for optimizer in self._optimizers
            for key, value in optimizer.state.get(parameter, {}).items()
        }

    def state(self) -> Tensors:
        state = self._optimizer_state()
        if scaler := self._scaler.state_dict():
            state["loss_scale"] = torch.tensor(scaler["scale"])
            state["steps_at_loss_scale"] = torch.tensor(scaler["_growth_tracker"])
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for path, value in self._optimizer_state().items():
            value.copy_(state[path])
        scale, steps = float(state.get("loss_scale", 1)), state.get("steps_at_loss_scale")
        # Format 1 counts no steps, and has a scale of 1 if the run was not in fp16.
        if self._scaler.is_enabled() and (steps is not None or scale != 1):
            saved = {"scale": scale, "_growth_tracker": int(steps or 0)}
            self._scaler.load_state_dict(self._scaler.state_dict() | saved)
