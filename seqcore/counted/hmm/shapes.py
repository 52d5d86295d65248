"""Classes of words by their shape and ending, whose tags are learnt from rare words."""

from collections import Counter
from collections.abc import Container, Sequence

import numpy as np

_LONGEST_ENDING = 4
_FEWEST_WORDS = 3
_PULL_OF_WIDER_CLASS = 3.0  # In words.


def _shape(word: str) -> str:
    if any(map(str.isdigit, word)):
        return "d" if any(map(str.isalpha, word)) else "9"
    if not any(map(str.isalpha, word)):
        return "."
    if "@" in word or "/" in word:
        return "@"
    return "A" if word.isupper() else "C" if word[0].isupper() else "a"


def _classes_of(word: str) -> list[str]:
    """Return ever narrower classes: all words, those of its shape, and those that end alike."""
    shape, backwards = _shape(word), word.lower()[: -_LONGEST_ENDING - 1 : -1]
    return [(shape + backwards)[:length] for length in range(len(backwards) + 2)]


def class_of(word: str, classes: Container[str]) -> str:
    return next(each for each in reversed(_classes_of(word)) if each in classes)


def learn_classes(
    words: Sequence[str], shares: np.ndarray, prior: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Return the classes, and (classes, tags): how many of the rare words each has with each tag.

    shares: (words, tags), with rows that sum to 1. A class leans on the next wider one, as in
    Brants's TnT (2000), so that none rules a tag out.
    """
    paths = list(map(_classes_of, words))
    sizes = Counter(each for path in paths for each in path)
    names = sorted({"", *(name for name, size in sizes.items() if size >= _FEWEST_WORDS)})
    places = {name: index for index, name in enumerate(names)}
    tags, members = np.zeros((len(names), len(prior))), np.ones(len(names))
    for path, share in zip(paths, shares, strict=True):
        own = [places[each] for each in path if each in places]
        tags[own] += share
        members[own[-1]] += 1
    for name, row in zip(names, tags, strict=True):  # A wider class sorts first.
        row += _PULL_OF_WIDER_CLASS * (tags[places[name[:-1]]] if name else prior)
        row /= row.sum()
    return names, tags * members[:, None]
