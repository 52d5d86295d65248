"""word2vec's speed and quality against gensim's, on a text with spaces between its words."""

import argparse
import os
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

import torch
from gensim.models import KeyedVectors, Word2Vec
from gensim.test.utils import datapath

from benchmarks.corpus import read_lines
from seqcore.base.memory import keep_freed_memory
from seqcore.base.ragged import Ragged
from seqcore.models.building import build_word_vectors
from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.tasks import TASKS
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS
from seqcore.training.batching import Shard
from seqcore.training.config import TrainConfig
from seqcore.training.loop import Trainer, TrainerCallbacks
from seqcore.training.objectives.word_contexts import WordContextObjective
from seqcore.training.worker_group import WorkerGroup

_DIM, _CONTEXT, _MIN_COUNT = 100, 5, 5
_OBJECTIVES = "skipgram", "cbow"


def _seqmill(rows: list[list[str]], objective: Any, epochs: int) -> tuple[float, Any]:
    words, counts = zip(*Counter(word for row in rows for word in row).most_common(), strict=True)
    first = len(SPECIAL_TOKENS)
    ids = {word: index for index, word in enumerate(words, first)}
    text = Ragged.from_lists([[ids[word] for word in row] for row in rows])
    size = first + len(words)
    defaults: dict[str, Any] = dict(TASKS["embed"].train_defaults)
    steps = epochs * len(text.values) // defaults["batch_tokens"]
    config = TrainConfig(**{**defaults, "steps": steps}).resolved(_DIM, kind="word2vec")
    shape = ModelConfig(kind="word2vec", dim=_DIM, context=_CONTEXT, objective=objective)
    torch.manual_seed(1)
    model = build_word_vectors(shape, VocabularySizes(size, size, True))
    worker_group, shards = WorkerGroup(torch.device("cpu")), [Shard(len(text), lambda: [text])]
    training = WordContextObjective(
        model, shards, config, worker_group, 1, [0] * first + list(counts)
    )
    trainer, started = (
        Trainer(model, training, config, worker_group, 1, TrainerCallbacks()),
        time.perf_counter(),
    )
    trainer.run()
    seconds, vectors = time.perf_counter() - started, KeyedVectors(_DIM)
    vectors.add_vectors(list(words), model.vectors[first:].detach().numpy())
    return seconds, vectors


def _gensim(rows: list[list[str]], objective: str, epochs: int) -> tuple[float, Any]:
    """Train gensim from a file, which is its fastest input."""
    shape = {"vector_size": _DIM, "window": _CONTEXT, "sg": objective == "skipgram"}
    model = Word2Vec(**shape, min_count=1, workers=os.cpu_count())
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "text")).write_text("\n".join(map(" ".join, rows)), encoding="utf-8")
        model.build_vocab(corpus_file=str(path))
        started = time.perf_counter()
        model.train(corpus_file=str(path), total_words=model.corpus_total_words, epochs=epochs)
        return time.perf_counter() - started, model.wv


def _quality(vectors: Any) -> str:
    similarity = vectors.evaluate_word_pairs(datapath("wordsim353.tsv"))[1].statistic
    analogies = vectors.evaluate_word_analogies(datapath("questions-words.txt"))[0]
    return f"WordSim-353 {similarity:.3f}, analogies {analogies:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--objectives", nargs="+", choices=_OBJECTIVES, default=_OBJECTIVES)
    options = parser.parse_args()
    keep_freed_memory()
    rows = [line.lower().replace("<unk>", "").split() for line in read_lines(options.text)]
    counts = Counter(word for row in rows for word in row)
    rows = [kept for row in rows if (kept := [w for w in row if counts[w] >= _MIN_COUNT])]
    words = sum(map(len, rows))
    print(f"{words:,} words, {sum(count >= _MIN_COUNT for count in counts.values()):,} distinct.")
    for objective in options.objectives:
        tools = {"seqmill": _seqmill, "gensim": _gensim}
        rounds = [
            [train(rows, objective, options.epochs) for train in tools.values()]
            for _ in range(options.rounds)
        ]
        for name, results in zip(tools, zip(*rounds, strict=True), strict=True):
            speed = words * options.epochs / median(seconds for seconds, _ in results)
            print(f"{objective}, {name}: {speed:,.0f} words/s, {_quality(results[-1][1])}")
        ratios = [theirs[0] / ours[0] for ours, theirs in rounds]
        print(
            f"{objective}: {median(ratios):.2f} times as fast "
            f"({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
