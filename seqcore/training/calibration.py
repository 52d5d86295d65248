"""Temperature scaling (Guo et al. 2017) of a language model, folded into its weights."""

from collections.abc import Callable

from seqcore.models.heads import CausalLm
from seqcore.training.checkpoint import Tensors

_FACTOR, _MAX_STEPS = 0.9, 20


def calibrate(
    model: CausalLm, weights: Tensors, perplexity: float, measure: Callable[[], float]
) -> float:
    """Load `weights` at the output scale that gives the lowest perplexity, and return the scale.

    `perplexity` is the value at scale 1. The loss is convex in the scale, so a walk downhill finds
    its minimum.
    """

    def load(scale: float) -> None:
        model.load_state_dict(weights)
        model.scale_output(scale)

    model.eval()
    best = 1.0
    for factor in (_FACTOR, 1 / _FACTOR):
        for _ in range(_MAX_STEPS):
            load(best * factor)
            if not (scaled_perplexity := measure()) < perplexity:
                break
            best, perplexity = best * factor, scaled_perplexity
        if best != 1:
            break
    load(best)
    return best
