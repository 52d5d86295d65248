"""A stand-in for a GPU. Its tensors report the meta device, and compute with values on the CPU.

As on a GPU, mixing them with CPU tensors is an error. Whatever would make the host wait for a GPU
is counted. There is no autocast for this device, so it computes in fp32.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from seqcore.training import loop

DEVICE = torch.device("meta")
aten = torch.ops.aten

_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_TAKES_HOST_LENGTHS = {aten._pack_padded_sequence, aten._pack_padded_sequence_backward}
_NEEDS_VALUES = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        how = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        with torch.inference_mode(False):  # A view of a weight is no inference tensor.
            self = cls._make_wrapper_subclass(
                cls, held.shape, dtype=held.dtype, device=DEVICE, **how
            )
        self.held = held
        return self

    def __repr__(self):
        return f"OnDevice({self.held})"

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return StandIn().__torch_dispatch__(func, types, args, kwargs)


class StandIn(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits = []  # The name of each operation for which the host would wait.

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, op = dict(kwargs or {}), func.overloadpacket
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        there = [x for x in tensors if isinstance(x, OnDevice)]
        if not there and not any(
            x == DEVICE for x in [*args, *kwargs.values()] if type(x) is torch.device
        ):
            return func(*args, **kwargs)
        if func._can_decompose():  # Inference mode passes such operations on whole.
            with self:
                return func.decompose(*args, **kwargs)
        here = [x for x in tensors if not isinstance(x, OnDevice) and x.ndim]
        stays = kwargs.get("device", DEVICE) in (DEVICE, None)
        if op in (aten._to_copy, aten.copy_):
            stays = isinstance(args[0], OnDevice) if op is aten.copy_ else stays
            is_async = kwargs.get("non_blocking") or args[2:] == (True,)
            self.waits += [str(op)] * (not stays or (bool(here) and not is_async))
        elif op in _INDEXING:
            has_mask = any(x is not None and x.dtype == torch.bool for x in args[1])
            self.waits += [str(op)] * (has_mask or bool(here))
        elif here and op not in _TAKES_HOST_LENGTHS and "device" not in kwargs:
            raise RuntimeError(f"{func} got tensors on two devices")
        self.waits += [str(op)] * (op in _NEEDS_VALUES)

        if "device" in kwargs:
            kwargs["device"] = torch.device("cpu")
        args, kwargs = tree_map(lambda x: x.held if isinstance(x, OnDevice) else x, (args, kwargs))
        result = func(*args, **kwargs)
        if not stays:
            return result
        if op is aten._pack_padded_sequence:
            return OnDevice(result[0]), result[1]
        if torch.Tag.inplace_view in func.tags:  # Such as `transpose_`, which changes the shape.
            with torch.utils._mode_utils.no_dispatch():
                func(there[0], *args[1:], **kwargs)
        given = {id(x.held): x for x in there} if func._schema.is_mutable else {}

        def wrap(x):
            if not isinstance(x, torch.Tensor):
                return x
            return given[id(x)] if id(x) in given else OnDevice(x)

        return tree_map(wrap, result)


@contextmanager
def stand_in():
    """Yield the `StandIn`. Within the block, `DEVICE` works like a GPU with 8 GB free."""
    autocast, is_enabled, device = torch.autocast, torch.is_autocast_enabled, StandIn()

    def prefetched(calls, threads):  # A dispatch mode holds only in its own thread.
        return (call() for call in calls)

    with (
        patch("torch.autocast", lambda kind, *args, **how: autocast("cpu", *args, **how)),
        patch("torch.is_autocast_enabled", lambda kind="cpu": is_enabled("cpu")),
        patch("seqcore.decoding.search.free_memory", lambda _: 8 << 30),
        patch("seqcore.training.fast_paths.has_fast_kernels", lambda _: False),
        patch.object(loop, "run_prefetched", prefetched),
        device,
    ):
        yield device
