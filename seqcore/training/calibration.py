"""Temperature scaling (Guo et al. 2017) of a language model, kept in its weights."""

from collections.abc import Callable

from seqcore.models.heads import CausalLm
from seqcore.training.checkpoint import Tensors

_FACTOR, _MOST_STEPS = 0.9, 20


def calibrate(
    model: CausalLm, weights: Tensors, perplexity: float, measure: Callable[[], float]
) -> float:
    """Give `model` the weights, whose perplexity is known, at the output scale that measures best.

    The loss is convex in the scale, which is returned, so a walk downhill finds its least.
    """

    def load(scale: float) -> None:
        model.load_state_dict(weights)
        model.scale_output(scale)

    model.eval()
    best = 1.0
    for factor in (_FACTOR, 1 / _FACTOR):
        for _ in range(_MOST_STEPS):
            load(best * factor)
            if not (found := measure()) < perplexity:
                break
            best, perplexity = best * factor, found
        if best != 1:
            break
    load(best)
    return best
