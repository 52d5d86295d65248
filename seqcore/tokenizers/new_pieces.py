"""Adds characters to a subword model, so that every text that it could spell keeps its pieces."""

from collections.abc import Collection, Sequence
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto

from seqcore.tokenizers.special_tokens import CONTINUATION


def word_piece_forms(characters: Sequence[str], known: Collection[str]) -> list[str]:
    """WordPiece has one token for a character that starts a word, and one for inside a word."""
    forms = (form for each in characters for form in (each, CONTINUATION + each))
    return [each for each in forms if each not in known]


def add_to_sentencepiece(model: bytes, characters: Sequence[str]) -> bytes:
    proto = ModelProto.FromString(model)
    known, lowest = {x.piece for x in proto.pieces}, min(x.score for x in proto.pieces)
    for each in characters:
        if each not in known:
            proto.pieces.add(piece=each, score=lowest)
    return bytes(proto.SerializeToString())


def add_to_definition(definition: dict[str, Any], characters: Sequence[str]) -> list[str]:
    """Extend a tokenizer.json in place, and return the new tokens. No id changes."""
    model = definition["model"]
    is_unigram = isinstance(vocabulary := model["vocab"], list)
    ids = {token: i for i, (token, _) in enumerate(vocabulary)} if is_unigram else vocabulary
    # Added tokens take the ids after the model's own, so they have to join it to keep theirs.
    added = sorted((x["id"], x["content"]) for x in definition["added_tokens"])
    held = [token for _, token in added if token not in ids]
    known = {*ids, *held}
    new = [each for each in characters if each not in known]
    if model.get("continuing_subword_prefix") == CONTINUATION:
        new = word_piece_forms(characters, known)
    if is_unigram:
        lowest = min(score for _, score in vocabulary)
        vocabulary += [[token, lowest] for token in (*held, *new)]
    else:
        first = max(vocabulary.values()) + 1
        vocabulary |= {token: index for index, token in enumerate((*held, *new), first)}
    return new
