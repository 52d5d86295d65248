"""Flash attention over packed rows of any lengths, for a GPU. It needs no mask and no padding."""

import torch
from torch import Tensor


def may_vary(tensor: Tensor) -> None:
    """Keep the tensor's shape out of a compiled graph, which is otherwise built for fixed sizes."""
    import torch._dynamo  # It takes seconds to import, and only training on a GPU gets here.

    torch._dynamo.maybe_mark_dynamic(tensor, list(range(tensor.ndim)))


def varlen_attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    offsets: tuple[Tensor, Tensor],
    longest: tuple[int, int],
    heads: int,
    is_causal: bool,
    context: int | None = None,
) -> Tensor:
    """Attend within each row. The inputs and the result are (tokens, dim), in 16 bits.

    `offsets` and `longest` describe the rows of the queries, and then those of the keys. A causal
    row's last query is at its last key, and each query sees at most `context` keys.
    """
    from torch.nn.attention.varlen import varlen_attn

    q, k, v = (each.unflatten(1, (heads, -1)) for each in (queries, keys, values))
    window = (context - 1 if context else -1, 0 if is_causal else -1)
    output = varlen_attn(q, k, v, *offsets, *longest, window_size=window)
    assert isinstance(output, torch.Tensor)
    return output.flatten(1)
