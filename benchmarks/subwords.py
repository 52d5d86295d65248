"""Learns subwords from the sample of a corpus's words and from all of them, and compares."""

import argparse
import os
import time

import pyarrow as pa

from benchmarks.generate import blocks
from benchmarks.processes import in_new_process, peak_megabytes
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.tokenizers import learning
from seqcore.tokenizers.config import SplitterConfig, TokenizerConfig
from seqcore.tokenizers.vocabulary import sum_counts
from seqmill.base.patching import override_attributes

_NO_LIMIT = 2**62


def _count_words(pairs: int) -> pa.Table:
    sides = (clean(side, CleanConfig()) for block in blocks(pairs) for side in block)
    return sum_counts([learning.count_tokens(side, SplitterConfig()) for side in sides])


def _learn(config: TokenizerConfig, words: pa.Table, is_sampled: bool) -> tuple[set[str], int]:
    """Print the costs. Return the pieces, and how many of them the whole corpus is cut into."""
    started, limit = time.perf_counter(), {} if is_sampled else {"_MAX_TRAINING_CHARS": _NO_LIMIT}
    with override_attributes(learning, **limit):
        shortlist = learning.Shortlist.of(config).merge([words])
        tokenizer = learning.learn_tokenizer(config, shortlist)
    seconds, peak = time.perf_counter() - started, peak_megabytes(os.getpid())
    print(f"From {len(shortlist) - 1:,} words: {seconds:.0f} s, {peak:,.0f} MB", flush=True)
    return set(tokenizer.vocabulary.tokens), int(learning.count_ids(tokenizer, words).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=2_000_000)
    parser.add_argument("--kind", choices=("bpe", "unigram"), default="bpe")
    parser.add_argument("--size", type=int, default=32_000)
    options = parser.parse_args()
    config = TokenizerConfig(kind=options.kind, size=options.size)
    words = in_new_process(_count_words, options.pairs)
    sampled, sampled_length = in_new_process(_learn, config, words, True)
    whole, whole_length = in_new_process(_learn, config, words, False)
    print(f"Pieces in common: {len(sampled & whole) / len(whole):.1%}.")
    print(f"With the sample's, the corpus is {sampled_length / whole_length:.4f} times as long.")


if __name__ == "__main__":
    main()
