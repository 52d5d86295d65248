"""A small file with the most frequent n-grams of each side and order, and merging such files."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from seqcore.counted.ngram.ranking import merge_rankings
from seqmill.engine.exchange import Parts

TOP = "top.safetensors"
_LISTED = 1000

Rankings = Mapping[tuple[int, int], np.ndarray]  # By side and order.


def limit_for(order: int) -> int | None:
    """Return how many n-grams are kept. Unigrams all are, as partitions can share one's count."""
    return _LISTED if order > 1 else None


def write_top(folder: Path, rankings: Rankings) -> None:
    named = {f"{side}.{order}": np.ascontiguousarray(r) for (side, order), r in rankings.items()}
    save_file(named, folder / TOP)


def read_top(path: Path) -> Rankings:
    named = ((name.split("."), ranking) for name, ranking in load_file(path).items())
    return {(int(side), int(order)): ranking for (side, order), ranking in named}


def merged(parts: Iterable[Rankings]) -> Rankings:
    lists = defaultdict[tuple[int, int], list[np.ndarray]](list)
    for part in parts:
        for key, ranking in part.items():
            lists[key].append(ranking)
    return {key: merge_rankings(each, limit_for(key[1])) for key, each in lists.items()}


def read_merged(parts: Parts) -> Rankings:
    return merged(map(read_top, parts.paths()))


def merge_top(folder: Path, parts: Parts) -> None:
    write_top(folder, read_merged(parts))
