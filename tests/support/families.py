"""A tiny model of any family for any task, trained from raw text with no Ray."""

import numpy as np
import torch
from safetensors.torch import save_file

from seqcore.inference.model_folder import ModelSettings, write_folder
from seqcore.inference.text_processor import LABELS_FILE, TextProcessor, write_labels
from seqcore.models.config import ModelConfig
from seqcore.models.families import FAMILIES
from seqcore.tasks import TASKS
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import text_array
from seqcore.tokenizers.config import TokenizerConfig
from seqcore.tokenizers.learning import count_tokens, learn_tokenizer
from seqcore.tokenizers.wordwise import WordwiseTokenizer
from seqcore.training.batching import Shard
from seqcore.training.config import TrainConfig
from seqcore.training.loop import Trainer, TrainerCallbacks
from seqcore.training.worker_group import WorkerGroup

CPU = torch.device("cpu")
LINES = ["red cats eat fish", "big dogs chase old cars home", "we sing", "blue birds fly south now"]
ROWS = {
    "translate": [LINES, [" ".join(line.upper().split()[::-1]) for line in LINES]],
    "lm": [LINES],
    "mlm": [LINES],
    "classify": [LINES, ["pet", "pet", "very human", "wild"]],
    "tag": [LINES, ["A N V N", "A N V A N R", "N V", "A N V R R"]],
    "embed": [LINES],
}
_RECURRENT = ("rnn", "gru", "lstm")
CASES = [
    *((task, kind, {}) for kind in FAMILIES for task in TASKS if kind in TASKS[task].kinds),
    *(("translate", kind, {"attention": "none"}) for kind in _RECURRENT),
    ("translate", "gru", {"attention": "dot", "layers": 1, "embedding": 12}),
    ("translate", "lstm", {"attention": "gaussian", "bidirectional": False}),
    ("translate", "gru", {"one_hot": True, "layers": 3}),
    ("translate", "transformer", {"decoder_layers": 1}),
    ("translate", "gru", {"decoder_layers": 1}),
    ("translate", "lstm", {"decoder_layers": 3}),
    ("lm", "rnn", {"one_hot": True}),
    ("lm", "window", {"one_hot": True, "context": 1}),
    ("lm", "lstm", {"embedding": 12, "layers": 3}),
    ("lm", "transformer", {"tie_embeddings": False, "norm": "post"}),
    ("classify", "transformer", {"bidirectional": False}),
    ("tag", "gru", {"bidirectional": False}),
    ("embed", "word2vec", {"objective": "cbow"}),
]


def cases(*tasks):
    import pytest

    chosen = [case for case in CASES if case[0] in tasks or not tasks]
    return [
        pytest.param(case, id="-".join(map(str, [*case[:2], *case[2].values()]))) for case in chosen
    ]


def build(
    task, kind, settings=None, rows=None, tokens="space", is_running_text=False, reserved=(), **how
):
    rows, shape = rows or ROWS[task], {"layers": 2, "dim": 32, "heads": 2, "context": 3}
    has_labels = task in ("classify", "tag") or (task == "lm" and len(rows) == 2)
    texts = rows[:-1] if has_labels else rows
    config = TokenizerConfig(kind=tokens, reserved=reserved)
    [splitting] = config.splittings(("en",))
    words = clean(text_array([line for side in texts for line in side]), CleanConfig())
    learnt = learn_tokenizer(config, count_tokens(words, splitting))
    if not config.learns_pieces:
        learnt = WordwiseTokenizer(config, splitting.splitter(), learnt.vocabulary)
    labels = " ".join(rows[-1]).split() if task == "tag" else rows[-1]
    processor = TextProcessor(
        [learnt] * len(texts),
        sorted(set(labels)) if has_labels else (),
    )
    network = TASKS[task].network_config(
        ModelConfig(**shape | {"kind": kind, "dropout": 0.0} | (settings or {}))
    )
    whole = ModelSettings(
        task=task,
        languages=("en",) * len(texts),
        clean=CleanConfig(),
        tokenizer=config,
        model=network,
        is_running_text=is_running_text,
        **{"max_length": 40} | how,
    )
    torch.manual_seed(0)
    return TASKS[task].new_model(whole, processor, CPU)


def trainer(model, rows=None, hooks=None, group=None, **settings):
    task, kind = model.settings.task, model.settings.network.kind
    sides = [clean(text_array(side), CleanConfig()) for side in rows or ROWS[task]]
    ids = model.prepare_shard(model.processor.encode(sides, task == "tag"), np.zeros(len(sides[0])))
    plain = {"batch_tokens": 64, "precision": "fp32", "label_smoothing": 0, "subsample": 0}
    plain["sampling"] = "consecutive" if model.settings.is_running_text else "rows"
    plain |= {"negatives": 2 * (task == "embed"), "max_length": model.settings.max_length}
    config, worker_group = (
        TrainConfig(**plain | settings).resolved(32, kind=kind),
        group or WorkerGroup(CPU),
    )
    objective = TASKS[task].new_objective(
        model, [Shard(len(ids[0]), lambda: ids)], config, worker_group, 1
    )
    return Trainer(model.model, objective, config, worker_group, 1, hooks or TrainerCallbacks())


def train(model, rows=None, **settings):
    trainer(model, rows, **{"steps": 80, "learning_rate": 0.01} | settings).run()
    model.model.eval()
    return model


def save(model, folder):
    model.tokenizer.save(folder / "tokens")
    save_file(model.model.state_dict(), folder / "weights")
    if labels := model.processor.labels and folder / LABELS_FILE:
        write_labels(labels, model.processor.labels)
    (folder / "model").mkdir()
    write_folder(
        folder / "model", model.settings, [folder / "tokens"], folder / "weights", {}, labels
    )
    return folder / "model"
