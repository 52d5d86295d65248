"""One update of the weights: gradients, their sum over the workers, clipping and AdamW."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from seqcore.training.config import TrainConfig
from seqcore.training.task import B, Task, Update
from seqcore.training.team import Team


class Updater:
    """Holds all gradients in one flat tensor, which the workers add up in a single exchange.

    Unlike DistributedDataParallel, that lets a worker have any number of batches, even none.
    """

    def __init__(self, model: nn.Module, config: TrainConfig, team: Team) -> None:
        self.config, self.team = config, team
        self.dtype = team.dtype(config.precision)
        self._parameters = dict(model.named_parameters())
        parameters = list(self._parameters.values())
        sizes = [parameter.numel() for parameter in parameters]
        self._gradients = parameters[0].new_zeros(sum(sizes))
        for parameter, gradient in zip(parameters, self._gradients.split(sizes), strict=True):
            parameter.grad = gradient.view_as(parameter)
        groups = [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": config.weight_decay},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        # At every precision, the scaler is what skips a step that is not finite without making
        # the host wait for the device. Only fp16 needs its scale to be other than 1.
        self._scales = self.dtype == torch.float16
        self._scaler = torch.amp.GradScaler(team.device.type, init_scale=128 if self._scales else 1)
        self._scaler.scale(self._gradients[:1])  # Sets it up on a worker that gets no batch.

    def apply(self, task: Task[B], update: Update[B], rate: float) -> Tensor:
        """Return each loss term's sum over all workers, then the norm of the gradient.

        If the norm is not finite, no worker has changed its weights.
        """
        self._gradients.zero_()
        sums = self._gradients.new_zeros(len(update.counts))
        for batch in update.batches:
            with self.team.autocast(self.dtype):
                terms = task.losses(batch)
            self._scaler.scale(terms["loss"] / update.counts["loss"]).backward()
            sums += torch.stack([terms[name].detach() for name in update.counts])
        # A loss can be infinite while its gradient is not.
        self._gradients[0] += 0 * sums.sum()
        self.team.add_up(self._gradients)
        self.team.add_up(sums)

        self._scaler.unscale_(self._optimizer)
        norm = torch.linalg.vector_norm(self._gradients)
        if self.config.clip_norm:
            self._gradients.mul_((self.config.clip_norm / norm).clamp(max=1))
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        self._scaler.step(self._optimizer)
        self._scaler.update(None if self._scales else 1.0)
        return torch.cat([sums, norm[None]])

    def state(self) -> dict[str, Tensor]:
        scaler = self._scaler.state_dict()
        return {
            "loss_scale": torch.tensor([scaler["scale"], scaler["_growth_tracker"]]),
            **{
                f"{name}/{key}": value
                for name, parameter in self._parameters.items()
                for key, value in self._optimizer.state[parameter].items()
            },
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for path, value in state.items():
            name, _, key = path.partition("/")
            if key:
                # A copy, since a loaded tensor may be a view of the checkpoint's file.
                moment = value.to(self.team.device, copy=True)
                self._optimizer.state[self._parameters[name]][key] = moment
        if self._scales:
            scale, steady_steps = state["loss_scale"].tolist()
            saved = {"scale": scale, "_growth_tracker": int(steady_steps)}
            self._scaler.load_state_dict(self._scaler.state_dict() | saved)
