"""One update of the weights: gradients, their sum over the workers, clipping and the optimizer."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from seqcore.models.layers import Linear
from seqcore.training.adam import Adam
from seqcore.training.config import TrainConfig
from seqcore.training.muon import Muon
from seqcore.training.objective import B, Objective, Update
from seqcore.training.worker_group import WorkerGroup

# fp16's loss scale halves at each overflow, and doubles over this many good steps.
_INITIAL_LOSS_SCALE, _STEPS_TO_DOUBLE = 128.0, 2000


class WeightUpdater:
    """Holds all gradients in one flat tensor, which the workers sum in a single all-reduce.

    Unlike DistributedDataParallel, this lets a worker have any number of batches, even none. No
    value is read from the device, so the host never waits within a step.
    """

    def __init__(self, model: nn.Module, config: TrainConfig, worker_group: WorkerGroup) -> None:
        self.config, self.worker_group = config, worker_group
        self.dtype = worker_group.dtype(config.precision)
        self._parameters = dict(model.named_parameters())
        parameters = list(self._parameters.values())
        sizes = [parameter.numel() for parameter in parameters]
        self._gradients = parameters[0].new_zeros(sum(sizes))
        for parameter, gradient in zip(parameters, self._gradients.split(sizes), strict=True):
            parameter.grad = gradient.view_as(parameter)

        inner = [each.weight for each in model.modules() if isinstance(each, Linear)]
        recurrent = (each for each in model.modules() if isinstance(each, nn.RNNBase))
        inner += [weight for each in recurrent for weight in each.parameters() if weight.ndim == 2]
        muon_dtype = self.dtype if self.dtype == torch.bfloat16 else self._gradients.dtype
        muon_matrices = inner if config.optimizer == "muon" else []
        self._muon = Muon(muon_matrices, config.weight_decay, muon_dtype)
        rest = [parameter for parameter in parameters if parameter not in self._muon.momenta]
        self._adam = Adam(rest, config.weight_decay)
        self._scales_loss = self.dtype == torch.float16
        initial_scale = _INITIAL_LOSS_SCALE if self._scales_loss else 1
        self._loss_scale = self._gradients.new_full((), initial_scale)

    def apply(self, objective: Objective[B], update: Update[B], rate: float) -> Tensor:
        """Update the weights. Return each loss term's sum over all workers, then the gradient norm.

        If the norm is not finite, no worker changes its weights.
        """
        self._gradients.zero_()
        sums = self._gradients.new_zeros(len(update.counts))
        for batch in update.batches:
            with self.worker_group.autocast(self.dtype):
                terms = objective.losses(batch)
            (terms["loss"] * (self._loss_scale / max(update.counts["loss"], 1))).backward()
            sums += torch.stack([terms[name].detach() for name in update.counts])
        self.worker_group.all_reduce_sum(self._gradients)
        self.worker_group.all_reduce_sum(sums)

        # Adding 0 * sums makes the norm NaN when a loss is infinite but its gradient is not.
        norm = self._gradients.dot(self._gradients).sqrt() / self._loss_scale + 0 * sums.sum()
        clipping = (self.config.clip_norm / norm).clamp(max=1) if self.config.clip_norm else 1
        self._gradients.mul_(clipping / self._loss_scale)
        is_finite = norm.isfinite()
        self._adam.step(rate, is_finite)
        self._muon.step(rate, is_finite)
        if self._scales_loss:
            self._loss_scale *= torch.where(is_finite, 2 ** (1 / _STEPS_TO_DOUBLE), 0.5)
        return torch.cat([sums, norm[None]])

    def state(self) -> dict[str, Tensor]:
        state = {"loss_scale": self._loss_scale}
        for name, parameter in self._parameters.items():
            if parameter in self._muon.momenta:
                state[f"{name}/momentum"] = self._muon.momenta[parameter].clone()
            else:
                state |= {f"{name}/{k}": value for k, value in self._adam.states[parameter].items()}
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for path, value in state.items():
            name, _, key = path.partition("/")
            if key == "momentum":
                self._muon.momenta[self._parameters[name]].copy_(value)
            elif key:
                self._adam.states[self._parameters[name]][key].copy_(value)
        if self._scales_loss:
            self._loss_scale.copy_(state["loss_scale"])
