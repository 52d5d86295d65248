"""The other tools' side of the benchmarks. It runs in their environment, in the corpus's folder."""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

_MARK = re.compile(r"(?=[,.!?])(?:(?<!\d)|(?!.\d))")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\ufeff\u200b\u2060\xad]")
_SAMPLED_LINES = 200_000  # In Japanese, these have about as many characters as our own sample.
_SIDES = ("source", "target")

Batch = dict[str, Any]


def _tokenize(batch: Batch) -> Batch:
    """Clean and split a batch. One regex pass over the batch is faster than one for each line."""
    text = _MARK.sub(" ", _INVISIBLE.sub("", "\n".join(batch["text"])).lower())
    pairs = [line.split("\t") for line in text.split("\n")]
    return {name: [pair[side].split() for pair in pairs] for side, name in enumerate(_SIDES)}


def _count(batch: Batch) -> Batch:
    counts = Counter(chain.from_iterable(chain(*(batch[name] for name in _SIDES))))
    return {"token": list(counts), "count": list(counts.values())}


def with_datasets() -> int:
    """Clean, split, count and encode. Return the number of tokens."""
    import datasets

    def mapped(rows: Any, function: Any) -> Any:
        options = {"batched": True, "batch_size": 5000, "num_proc": 2}
        return rows.map(function, remove_columns=rows.column_names, **options)

    tokens = mapped(datasets.Dataset.from_text("a.tsv", cache_dir="cache"), _tokenize)
    counts = mapped(tokens, _count).data.table.group_by("token").aggregate([("count", "sum")])
    ranked = counts.sort_by([("count_sum", "descending")])["token"].to_pylist()
    ids = {token: index for index, token in enumerate(ranked, start=4)}
    mapped(tokens, lambda batch: {s: [[ids[t] for t in row] for row in batch[s]] for s in _SIDES})
    return sum(counts["count_sum"].to_pylist())


def with_opusfilter() -> int:
    """Filter by length and ratio, then remove duplicates. Return the number of pairs kept."""
    from opusfilter.opusfilter import OpusFilter

    rules = [
        {"LengthFilter": {"unit": "word", "min_length": 1, "max_length": 250}},
        {"LengthFilter": {"unit": "char", "min_length": 1, "max_length": 2000}},
        {"LengthRatioFilter": {"unit": "word", "threshold": 3}},
    ]
    raw, passed, kept = ([f"{stem}.en", f"{stem}.de"] for stem in "abc")
    steps = [
        {
            "type": "filter",
            "parameters": {"inputs": raw, "outputs": passed, "filters": rules, "n_jobs": 2},
        },
        {"type": "remove_duplicates", "parameters": {"inputs": passed, "outputs": kept}},
    ]
    OpusFilter({"common": {"output_directory": "."}, "steps": steps}).execute_steps()
    return Path(kept[0]).read_bytes().count(b"\n")


def judge_with_opusfilter() -> list[bool]:
    """Return, for each pair in judged.json, whether it passes the filters listed there."""
    from opusfilter.pipeline import FilterPipeline

    request = json.loads(Path("judged.json").read_bytes())
    pairs = list(map(tuple, request["pairs"]))
    kept = set(FilterPipeline.from_config(request["filters"]).filter(pairs))
    return [pair in kept for pair in pairs]


def with_sentencepiece(pieces: str) -> int:
    """Learn BPE from a sample of the lines, and write every line's ids. Return their number."""
    import numpy as np
    import sentencepiece

    files, tokens = sorted(Path().glob("a.*")), 0
    sentencepiece.SentencePieceTrainer.train(
        input=list(map(str, files)),
        model_prefix="peer",
        model_type="bpe",
        vocab_size=int(pieces),
        input_sentence_size=_SAMPLED_LINES,
        character_coverage=1.0,
        byte_fallback=True,
        normalization_rule_name="identity",
        num_threads=os.cpu_count(),
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(model_file="peer.model")
    with Path("peer.ids").open("wb") as output:
        for path in files:
            with path.open("rb") as file:
                while block := b"".join(file.readlines(4 << 20)):
                    lines = block[:-1].split(b"\n")
                    rows = model.encode(lines, return_type="numpy", num_threads=os.cpu_count())
                    tokens += len(ids := np.concatenate(rows))
                    ids.tofile(output)
    return tokens


def score_with_kenlm() -> float:
    """Return the summed base-10 log-probability of the lines."""
    import kenlm

    with Path("test.txt").open("rb") as lines:
        return sum(map(kenlm.Model("kenlm.bin").score, lines))


if __name__ == "__main__":
    works: dict[str, Callable[..., object]] = {
        "datasets": with_datasets,
        "opusfilter": with_opusfilter,
        "sentencepiece": with_sentencepiece,
        "judge": judge_with_opusfilter,
        "kenlm": score_with_kenlm,
    }
    print(json.dumps(works[sys.argv[1]](*sys.argv[2:])))
