"""Corpora for the benchmarks: read from files, or generated."""

import gzip
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from seqcore.base.ragged import Ragged, offsets_of
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS


def read_lines(path: Path) -> list[str]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return data.decode().removesuffix("\n").split("\n")


def write_spliced(path: Path, real: Path, count: int) -> None:
    """Write lines that each join the start of one real line to the end of another.

    They read like the real text from close up, and unlike copies of it, they hardly ever repeat.
    """
    lines, random = list(filter(None, read_lines(real))), np.random.default_rng(0)
    pairs, shares = random.integers(len(lines), size=(count, 2)), random.random(count)
    with path.open("w", encoding="utf-8") as file:
        for (first, second), share in zip(pairs.tolist(), shares.tolist(), strict=True):
            start, end = lines[first], lines[second]
            file.write(f"{start[: int(share * len(start))]}{end[int(share * len(end)) :]}\n")


def encoded(files: Sequence[Path], vocabulary: int) -> list[Ragged]:
    """Lowercase line-aligned files, and encode them with one BPE vocabulary."""
    # Imported here, since a bare GPU machine may lack what these need.
    from seqcore.text.cleaning import CleanConfig, clean
    from seqcore.text.columns import text_array
    from seqcore.tokenizers.config import SplitterConfig, TokenizerConfig
    from seqcore.tokenizers.learning import count_tokens, learn_tokenizer
    from seqcore.tokenizers.vocabulary import sum_counts

    sides = [clean(text_array(read_lines(file)), CleanConfig(lowercase=True)) for file in files]
    counts = sum_counts([count_tokens(side, SplitterConfig()) for side in sides])
    tokenizer = learn_tokenizer(TokenizerConfig(size=vocabulary), counts)
    return [tokenizer.encode(side) for side in sides]


def generated(rows: int, vocabulary: int, seed: int = 0) -> list[Ragged]:
    """Return two sides of Zipfian ids. Rows have about 28, and the sides differ by about 1/6."""
    random, first = np.random.default_rng(seed), len(SPECIAL_TOKENS)
    typical = random.lognormal(3.2, 0.5, rows)
    sides = []
    for _ in range(2):
        lengths = (typical * random.lognormal(0, 0.12, rows)).clip(1, 250).astype(np.int64)
        ranks = (vocabulary - first) ** random.random(lengths.sum())
        sides.append(Ragged(ranks.astype(np.int32) + first - 1, offsets_of(lengths)))
    return sides
