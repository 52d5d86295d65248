"""AdamW by torch's fused function, with the same `step` method as `Muon`.

torch's optimizer classes import its compiler, which adds seconds to the start of every worker.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class Adam:
    def __init__(self, parameters: Sequence[Tensor], weight_decay: float) -> None:
        """Weight decay applies to matrices only, and not to biases and gains."""
        self.states = {
            parameter: {
                "step": parameter.new_zeros((), dtype=torch.float32),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
            for parameter in parameters
        }
        self._groups = [
            ([each for each in parameters if each.ndim > 1], weight_decay),
            ([each for each in parameters if each.ndim <= 1], 0.0),
        ]

    @torch.no_grad()
    def step(self, rate: float, is_finite: Tensor) -> None:
        """Update the parameters. If `is_finite` is false, change nothing."""
        skips = (~is_finite).float()
        for group, weight_decay in self._groups:
            states = [self.states[each] for each in group]
            adamw(
                params=group,
                grads=[each.grad for each in group if each.grad is not None],
                exp_avgs=[each["exp_avg"] for each in states],
                exp_avg_sqs=[each["exp_avg_sq"] for each in states],
                max_exp_avg_sqs=[],
                state_steps=[each["step"] for each in states],
                fused=True,
                found_inf=skips,
                amsgrad=False,
                beta1=0.9,
                beta2=0.98,
                lr=rate,
                weight_decay=weight_decay,
                eps=1e-8,
                maximize=False,
            )
