"""Word classes by shape and suffix, for tagging unknown words. They are learnt from rare words."""

from collections import Counter
from collections.abc import Container, Sequence

import numpy as np

_MAX_SUFFIX_LENGTH = 4
_MIN_WORDS_PER_CLASS = 3
_PARENT_CLASS_WEIGHT = 3.0  # In words.


def _shape(word: str) -> str:
    if any(map(str.isdigit, word)):
        return "d" if any(map(str.isalpha, word)) else "9"
    if not any(map(str.isalpha, word)):
        return "."
    if "@" in word or "/" in word:
        return "@"
    return "A" if word.isupper() else "C" if word[0].isupper() else "a"


def _classes_of(word: str) -> list[str]:
    """Return the word's classes from wide to narrow: all words, its shape, and its suffixes."""
    shape, backwards = _shape(word), word.lower()[: -_MAX_SUFFIX_LENGTH - 1 : -1]
    return [(shape + backwards)[:length] for length in range(len(backwards) + 2)]


def class_of(word: str, classes: Container[str]) -> str:
    return next(each for each in reversed(_classes_of(word)) if each in classes)


def learn_classes(
    words: Sequence[str], shares: np.ndarray, prior: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Return the classes, and (classes, tags): their smoothed counts of rare words by tag.

    shares: (words, tags), with rows that sum to 1. Each class is smoothed with the next wider one,
    as in TnT (Brants 2000), so that no class rules out a tag.
    """
    paths = list(map(_classes_of, words))
    sizes = Counter(each for path in paths for each in path)
    names = sorted({"", *(name for name, size in sizes.items() if size >= _MIN_WORDS_PER_CLASS)})
    indices = {name: index for index, name in enumerate(names)}
    tags, members = np.zeros((len(names), len(prior))), np.ones(len(names))
    for path, share in zip(paths, shares, strict=True):
        word_classes = [indices[each] for each in path if each in indices]
        tags[word_classes] += share
        members[word_classes[-1]] += 1
    for name, row in zip(names, tags, strict=True):  # A wider class sorts first.
        row += _PARENT_CLASS_WEIGHT * (tags[indices[name[:-1]]] if name else prior)
        row /= row.sum()
    return names, tags * members[:, None]
