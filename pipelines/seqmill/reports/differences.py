"""How two runs' settings and data differ."""

from collections.abc import Iterator

from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS
from seqcore.tokenizers.vocabulary import Vocabulary
from seqmill.base.json_values import JsonDict

_SPLITS = ("train", "valid", "test", "in_domain")
# These say where the bytes are, and the bytes themselves are compared.
_PLACES = {"data.root", "python_path", *(f"data.{split}" for split in _SPLITS)}
_SOURCE_PLACES = ("path", "name", "sha256")
_MOST_TOKENS = 15

Pair = tuple[JsonDict | None, JsonDict | None]


def change(before: float | None, after: float | None) -> JsonDict:
    moved = None if before is None or after is None else after - before
    return {"before": before, "after": after, "change": moved}


def _sources(record: JsonDict, split: str) -> list[JsonDict]:
    own = [each for each in record["sources"] if each["split"] == split]
    stated = record["settings"][f"data.{split}"]
    return [each | {"settings": settings} for each, settings in zip(own, stated, strict=True)]


def _digests(source: JsonDict) -> list[str]:
    return [file["sha256"] for file in source["files"]]


def _paired(old: list[JsonDict], new: list[JsonDict]) -> list[Pair]:
    """Match by content and name, then by content, which follows a renamed file, then by name."""
    left, partners = list(old), dict[int, JsonDict]()
    for key in (lambda s: (_digests(s), s["name"]), _digests, lambda s: s["name"]):
        for index, source in enumerate(new):
            alike = [each for each in left if key(each) == key(source)]
            if alike and index not in partners:
                partners[index] = alike[0]
                left.remove(alike[0])
    return [
        *((partners.get(i), each) for i, each in enumerate(new)),
        *((each, None) for each in left),
    ]


def _pairs(old: JsonDict, new: JsonDict) -> Iterator[Pair]:
    for split in _SPLITS:
        yield from _paired(_sources(old, split), _sources(new, split))


def _own_settings(source: JsonDict, name: str) -> JsonDict:
    prefix, flat = f"data.{source['split']}[{name}]", dict[str, object]()
    for key, value in source["settings"].items():
        if isinstance(value, dict):
            flat |= {f"{prefix}.{key}.{inner}": each for inner, each in value.items()}
        elif key not in _SOURCE_PLACES:
            flat[f"{prefix}.{key}"] = value
    return flat


def settings(old: JsonDict, new: JsonDict) -> JsonDict:
    before, after = (
        {key: value for key, value in each["settings"].items() if key not in _PLACES}
        for each in (old, new)
    )
    kept = [(one, other) for one, other in _pairs(old, new) if one and other]
    for one, other in kept:
        before |= _own_settings(one, other["name"])
        after |= _own_settings(other, other["name"])
    now = [one for one, _ in kept if one["split"] == "train"]
    if now != (then := sorted(now, key=_sources(old, "train").index)):
        before["data.train"], after["data.train"] = ([s["name"] for s in o] for o in (then, now))
    return {
        key: {"before": before.get(key), "after": after.get(key)}
        for key in before | after
        if before.get(key) != after.get(key)
    }


def _about(source: JsonDict) -> JsonDict:
    return {key: value for key, value in source.items() if key != "settings"}


def corpora(old: JsonDict, new: JsonDict) -> dict[str, list[JsonDict]]:
    pairs = list(_pairs(old, new))
    return {
        "added": [_about(other) for one, other in pairs if other and not one],
        "removed": [_about(one) for one, other in pairs if one and not other],
        "changed": [
            _about(other) | {"before": _about(one)}
            for one, other in pairs
            if one and other and _digests(one) != _digests(other)
        ],
    }


def rows(old: JsonDict, new: JsonDict) -> JsonDict:
    before, after = old["rows"], new["rows"]
    dropped = {
        reason: change(before["dropped"].get(reason, 0), after["dropped"].get(reason, 0))
        for reason in before["dropped"] | after["dropped"]
    }
    return {key: change(before[key], after[key]) for key in ("read", "kept")} | {"dropped": dropped}


def _only_in(one: Vocabulary, other: Vocabulary) -> JsonDict:
    known, first = set(other.tokens), len(SPECIAL_TOKENS)
    entries = zip(one.tokens[first:], one.counts[first:], strict=True)
    own = {token: count for token, count in entries if token not in known}
    return {
        "entries": len(own),
        "share_of_text": sum(own.values()) / max(sum(one.counts), 1),
        "most_frequent": sorted(own, key=lambda token: -own[token])[:_MOST_TOKENS],
    }


def vocabulary(old: Vocabulary, new: Vocabulary) -> JsonDict:
    size = change(len(old), len(new))
    return {"size": size, "added": _only_in(new, old), "removed": _only_in(old, new)}
