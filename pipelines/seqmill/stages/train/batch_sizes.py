"""What the driver does about batches that are too small or too large for the workers."""

from dataclasses import replace

from seqcore.base.errors import MicroBatchError
from seqcore.training.config import TrainConfig

# With fewer tokens, a GPU finishes each layer before the host has started the next.
_TOKENS_TO_FILL_A_GPU = 8192
_SMALLEST_MICRO_BATCH = 128


def small_batch_advice(config: TrainConfig, gpus: int) -> str | None:
    if not gpus or (share := config.batch_tokens // gpus) >= _TOKENS_TO_FILL_A_GPU // 2:
        return None
    advice = (
        f"Each GPU gets only {share:,} tokens of an update, so it will mostly be idle. Set "
        f"train.batch_tokens = {_TOKENS_TO_FILL_A_GPU * gpus} and lower train.steps"
    )
    enough = max(config.batch_tokens // _TOKENS_TO_FILL_A_GPU, 1)
    return advice + (f", or set train.workers = {enough}." if enough < gpus else ".")


def with_halved_micro_batch(config: TrainConfig, error: MicroBatchError) -> TrainConfig:
    """Return the settings to try next, or raise the error if halving can no longer help."""
    if (tokens := error.args[0] // 2) < _SMALLEST_MICRO_BATCH:
        raise error
    return replace(config, device_tokens=tokens)
