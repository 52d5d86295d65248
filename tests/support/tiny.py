"""Small models and data for tests of seqcore."""

import numpy as np
import torch

from seqcore.base.ragged import Ragged
from seqcore.models.building import build_translator
from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.packing import PackedTokens
from seqcore.training.batching import Shard
from seqcore.training.config import TrainConfig
from seqcore.training.loop import Trainer, TrainerCallbacks
from seqcore.training.objectives.translation import TranslationObjective
from seqcore.training.worker_group import WorkerGroup

CPU = torch.device("cpu")


def model(vocabulary=12, seed=0, shared=True, **settings):
    torch.manual_seed(seed)
    config = ModelConfig(**{"layers": 2, "dim": 16, "heads": 1, "dropout": 0.0} | settings)
    return build_translator(config, VocabularySizes(vocabulary, vocabulary, shared)).eval()


def logits(network, source, inputs):
    """From padded ids to (rows, time, vocabulary)."""
    hidden = network(PackedTokens.from_padded(source), PackedTokens.from_padded(inputs))
    return (hidden @ network.output_weight.T).unflatten(0, inputs.shape)


def shard(sources, targets, weight=1.0):
    sides = [Ragged.from_lists(sources), Ragged.from_lists(targets)]
    return Shard(len(sources), lambda: sides, weight)


def reversal_rows(rows, seed=0):
    random = np.random.default_rng(seed)
    sources = [random.integers(4, 12, random.integers(1, 7)).tolist() for _ in range(rows)]
    return sources, [row[::-1] for row in sources]


def trainer(network, shards, hooks=None, objective=TranslationObjective, group=None, **settings):
    config = TrainConfig(**{"batch_tokens": 64, "precision": "fp32"} | settings).resolved(16)
    worker_group = group or WorkerGroup(CPU)
    halves = np.full((12, 2), -1)
    halves[10] = 4, 5
    built = objective(network, shards, config, worker_group, 1, [halves] * 2)
    return Trainer(network, built, config, worker_group, 1, hooks or TrainerCallbacks())
