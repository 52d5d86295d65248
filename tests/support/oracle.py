"""The documented rules in plain Python. It shares no code with the product."""

import unicodedata
from collections import Counter

SPECIALS = ["<pad>", "<bos>", "<eos>", "<unk>"]


def clean(text, lowercase=False):
    characters = []
    for character in text:
        if character.isspace():
            characters.append(" ")
        elif unicodedata.category(character) != "Cc" and character not in "\ufeff\u200b\u2060\xad":
            characters.append(character)
    cleaned = " ".join("".join(characters).split())
    return cleaned.lower() if lowercase else cleaned


def tokens(text, kind):
    if kind == "char":
        return list(text)
    if kind == "space":
        return text.split()
    spaced = ""
    for index, character in enumerate(text):
        neighbours = text[index - 1 : index + 2 : 2] if index else ""
        in_number = len(neighbours) == 2 and neighbours.isdecimal()
        spaced += f" {character}" if character in ",.!?" and not in_number else character
    return spaced.split()


def ranked(rows, min_freq=1, most=None):
    counts = Counter(token for row in rows for token in row)
    frequent = [(token, count) for token, count in counts.items() if count >= min_freq]
    return sorted(frequent, key=lambda entry: (-entry[1], entry[0]))[:most]


def ngrams(rows, order, first="<bos>", last="<eos>"):
    framed = [[first, *row, last] for row in rows]
    return Counter(tuple(row[i : i + order]) for row in framed for i in range(len(row) - order + 1))


def ngram_ranking(rows, order):
    """Return each n-gram's ids and then its count, the most frequent first and ties by ids."""
    counts = ngrams(rows, order, first=1, last=2)
    return sorted(([*ids, n] for ids, n in counts.items()), key=lambda row: (-row[-1], row))
