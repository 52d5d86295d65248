"""Pairs in two made-up languages, of many lengths, whose words translate one to one."""

import numpy as np


def _word(number, letters):
    return "".join(letters[int(digit)] for digit in f"{number:03}")


def made_up_pairs(count, seed=0):
    random, pairs = np.random.default_rng(seed), []
    for _ in range(count):
        numbers, end = random.integers(200, size=random.integers(3, 16)), random.choice([*"..?"])
        sides = (" ".join(_word(x, own) for x in numbers) for own in ("abcdefghij", "klmnopqrst"))
        pairs.append(tuple(side + end for side in sides))
    return pairs


def slipped(pairs, first, offset=1):
    """From row `first` on, move the second sides down by `offset` rows, round the end."""
    targets = np.roll([target for _, target in pairs[first:]], offset).tolist()
    return [*pairs[:first], *zip((source for source, _ in pairs[first:]), targets, strict=True)]


def as_tsv(pairs):
    return "".join(f"{source}\t{target}\n" for source, target in pairs)
