"""Check every family on a GPU against the CPU, and measure Transformer-base and big."""

import argparse
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial

import torch

from benchmarks.gpu_check import speed
from benchmarks.gpu_check.cases import CASES, Case
from benchmarks.gpu_check.comparisons import (
    Errors,
    decoding_errors,
    gradient_errors,
    resume_errors,
    strategy_errors,
)
from seqcore.models.devices import Hardware
from seqcore.models.families import FAMILIES
from seqcore.training.worker_group import WorkerGroup

# cuDNN's recurrent layers use TF32 even in fp32. AdamW magnifies the rounding of a tiny gradient.
_FP32_LIMIT, _16_BIT_LIMIT, _WEIGHTS_LIMIT = 0.01, 0.1, 0.1
# Compiling takes a while, so only one network for each pattern of attention is compiled.
_COMPILED = {"translate-transformer", "lm-transformer", "mlm-bert"}
_PRECISIONS = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}


def _passes(name: str, limit: float, compare: Callable[[], Errors]) -> bool:
    try:
        errors = compare()
    except Exception:  # One run should show every failure, since time on a GPU is dear.
        print(f"FAIL {name}\n{traceback.format_exc()}")
        return False
    is_close = all(error < limit for error in errors.values())
    listed = ", ".join(f"{what} {error:.1e}" for what, error in errors.items())
    print(f"{'ok  ' if is_close else 'FAIL'} {name}: {listed} (limit {limit})")
    return is_close


def _fast_errors(case: Case, group: WorkerGroup) -> Errors:
    """Use the device's own precision and fast paths. Falling back from one counts as a failure."""
    trainer = case.trainer(
        group, precision="auto", compile=None if str(case) in _COMPILED else False
    )
    if warnings := trainer.objective.execution.warnings:
        raise RuntimeError(" ".join(warnings))
    return gradient_errors(case, trainer)


def _check_case(case: Case, group: WorkerGroup) -> bool:
    dtype = group.dtype("auto")
    checks: list[tuple[str, float, Callable[[], Errors]]] = [
        ("fp32", _FP32_LIMIT, lambda: gradient_errors(case, case.trainer(group))),
        ("fast paths", _16_BIT_LIMIT, partial(_fast_errors, case, group)),
        ("checkpoint", _WEIGHTS_LIMIT, partial(resume_errors, case, group)),
    ]
    if case.task in ("translate", "lm"):
        search = partial(decoding_errors, case, group.device, [torch.float32, dtype])
        checks.append(("search", _16_BIT_LIMIT, search))
    results = [_passes(f"{case}, {name}", limit, compare) for name, limit, compare in checks]
    return all(results)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("make gpu-check OPTIONS=...", description=__doc__)
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda", help="cpu only tests this command"
    )
    parser.add_argument(
        "--kinds", nargs="+", choices=FAMILIES, help="the families to check; the default is all"
    )
    parser.add_argument("--batch-tokens", type=int, default=25_000, help="of a measured update")
    parser.add_argument("--steps", type=int, default=20, help="to warm up, and again to measure")
    parser.add_argument("--minutes", type=float, default=9.5, help="the time limit")
    options = parser.parse_args(arguments)
    deadline, kind = time.monotonic() + 60 * options.minutes, options.device
    if kind == "cuda" and not torch.cuda.is_available():
        parser.exit(
            2, f"torch {torch.__version__} finds no GPU. Install a CUDA build and a driver.\n"
        )
    group = WorkerGroup(torch.device(kind))
    hardware = Hardware.of(group.device)
    print(f"{hardware.name}, torch {torch.__version__}. Errors are relative to the CPU in fp32.")

    cases = [case for case in CASES if case.kind in (options.kinds or [case.kind])]
    results = [_check_case(case, group) for case in cases if time.monotonic() < deadline]
    if unchecked := len(cases) - len(results):
        print(f"FAIL {unchecked} case(s) were not checked, as time ran out. Raise --minutes.")
        return 1
    workers = min(torch.cuda.device_count(), 2) if kind == "cuda" else 2
    strategies = partial(strategy_errors, workers, kind)
    results.append(_passes(f"losses on {workers} worker(s)", _FP32_LIMIT, strategies))
    if options.steps:
        precision = _PRECISIONS[hardware.dtype]
        results.append(
            speed.measure(kind, precision, options.batch_tokens, options.steps, deadline)
        )
    print("All checks passed." if all(results) else "Some checks failed.")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
