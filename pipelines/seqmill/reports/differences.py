"""How two runs' settings, corpora and vocabularies differ, as JSON and in words."""

import json
from collections.abc import Iterator

from seqcore.metrics.comparison import change
from seqcore.text.filters.config import FILTER_PRESETS
from seqcore.tokenizers.vocabulary import Vocabulary
from seqmill.base.json_values import JsonDict
from seqmill.config.automatic import with_automatic_values
from seqmill.config.data import SOURCE_LISTS

# These keys only say where files are. They are left out, because the files' digests are compared.
_LOCATION_KEYS = {"data.root", "python_path", *(f"data.{split}" for split in SOURCE_LISTS)}
_SOURCE_LOCATION_KEYS = ("path", "name", "sha256")
_MAX_TOKENS = 15

# A source in the old run and in the new one. None stands for a run that lacks it.
SourcePair = tuple[JsonDict | None, JsonDict | None]


def _sources(record: JsonDict, split: str) -> list[JsonDict]:
    sources = [source for source in record["sources"] if source["split"] == split]
    pairs = zip(sources, record["settings"][f"data.{split}"], strict=True)
    return [source | {"settings": settings} for source, settings in pairs]


def _digests(source: JsonDict) -> list[str]:
    return [file["sha256"] for file in source["files"]]


def _match(old: list[JsonDict], new: list[JsonDict]) -> Iterator[SourcePair]:
    """Match by content and name, then by content, which follows a renamed file, then by name."""
    unmatched, partners = list(old), dict[int, JsonDict]()
    for key in (lambda s: (_digests(s), s["name"]), _digests, lambda s: s["name"]):
        for index, source in enumerate(new):
            alike = [each for each in unmatched if key(each) == key(source)]
            if alike and index not in partners:
                partners[index] = alike[0]
                unmatched.remove(alike[0])
    yield from ((partners.get(index), source) for index, source in enumerate(new))
    yield from ((source, None) for source in unmatched)


def _source_pairs(old: JsonDict, new: JsonDict) -> Iterator[SourcePair]:
    for split in SOURCE_LISTS:
        yield from _match(_sources(old, split), _sources(new, split))


def _source_settings(source: JsonDict, job: JsonDict, name: str) -> tuple[JsonDict, set[str]]:
    """Return a source's settings under keys such as "data.train[NAME].weight", and those it chose.

    A rule that it does not set is that of its preset, or else the job's.
    """
    own: JsonDict = {k: v for k, v in source["settings"].items() if k not in _SOURCE_LOCATION_KEYS}
    rules = {k.removeprefix("filter."): v for k, v in job.items() if k.startswith("filter.")}
    own_rules: JsonDict = own.pop("filter", {})
    preset = FILTER_PRESETS.get(own_rules.get("preset", ""), {})
    chosen = {f"filter.{k}" for k, v in own_rules.items() if v not in (rules.get(k), preset.get(k))}
    flat = {f"filter.{key}": value for key, value in (rules | own_rules).items()}
    for key, value in own.items():
        inner = (
            {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        )
        flat |= inner
        chosen.update(inner)
    prefix = f"data.{source['split']}[{name}]."
    return {prefix + key: value for key, value in flat.items()}, {prefix + key for key in chosen}


def _in_effect(record: JsonDict) -> JsonDict:
    values = with_automatic_values(record["settings"])
    if values["train.workers"] == "auto":
        # Stored records have the number of workers only at the start of this text.
        values["train.workers"] = int(record["training"].get("hardware", "1").split()[0])
    return values


def settings(old: JsonDict, new: JsonDict) -> JsonDict:
    """Return the settings that either job chose, and that differ in their effect.

    A new order of the training sources counts as one.
    """
    effect_before, effect_after = _in_effect(old), _in_effect(new)
    # The record of an earlier release does not say which keys its job stated.
    chosen = {key for each in (old, new) for key in each.get("stated") or each["settings"]}
    chosen = {x for x in chosen - _LOCATION_KEYS if effect_before.get(x) != effect_after.get(x)}
    before, after = dict(old["settings"]), dict(new["settings"])
    in_both = [(was, now) for was, now in _source_pairs(old, new) if was and now]
    for was, now in in_both:
        for source, job, values in ((was, effect_before, before), (now, effect_after, after)):
            own, own_chosen = _source_settings(source, job, now["name"])
            values |= own
            chosen |= own_chosen
    new_order = [was for was, _ in in_both if was["split"] == "train"]
    old_order = sorted(new_order, key=_sources(old, "train").index)
    if new_order != old_order:
        before["data.train"] = [source["name"] for source in old_order]
        after["data.train"] = [source["name"] for source in new_order]
        chosen.add("data.train")
    return {
        key: {"before": before.get(key), "after": after.get(key)}
        for key in before | after
        if key in chosen and before.get(key) != after.get(key)
    }


def _without_settings(source: JsonDict) -> JsonDict:
    return {key: value for key, value in source.items() if key != "settings"}


def corpora(old: JsonDict, new: JsonDict) -> dict[str, list[JsonDict]]:
    pairs = list(_source_pairs(old, new))
    return {
        "added": [_without_settings(now) for was, now in pairs if now and not was],
        "removed": [_without_settings(was) for was, now in pairs if was and not now],
        "changed": [
            _without_settings(now) | {"before": _without_settings(was)}
            for was, now in pairs
            if was and now and _digests(was) != _digests(now)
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
    known, entries = set(other.tokens), zip(one.tokens, one.counts, strict=True)
    counts = {token: count for token, count in entries if token not in known}
    return {
        "entries": len(counts),
        "share_of_text": sum(counts.values()) / max(sum(one.counts), 1),
        "most_frequent": sorted(counts, key=lambda token: -counts[token])[:_MAX_TOKENS],
    }


def vocabulary(old: Vocabulary, new: Vocabulary) -> JsonDict:
    size = change(len(old), len(new))
    return {"size": size, "added": _only_in(new, old), "removed": _only_in(old, new)}


def format_setting(value: object) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)


def _format_size(source: JsonDict) -> str:
    if "rows" in source:
        return "{kept:,} of {read:,} rows kept".format(**source["rows"])
    return f"{sum(file['lines'] for file in source['files']):,} lines in its files"


def describe_corpora(data: JsonDict) -> list[str]:
    return [
        f"{how.capitalize()} in {source['split']}: {source['name']}, {_format_size(source)}"
        + (f" (before: {_format_size(source['before'])})." if "before" in source else ".")
        for how in ("added", "removed", "changed")
        for source in data[how]
    ] or ["The corpora are the same."]


def describe_vocabularies(data: JsonDict) -> Iterator[str]:
    if not data["vocabularies"]:
        yield "The vocabulary is the same."
    for side in data["vocabularies"]:
        size = "{before:,} entries, and has {after:,}".format(**side["size"])
        yield f"The vocabulary of {' and '.join(side['languages'])} had {size}."
        for how in ("added", "removed"):
            if (tokens := side[how])["entries"]:
                amount = f"{tokens['entries']:,} {how}, {tokens['share_of_text']:.1%} of the text"
                yield f"{amount}: {' '.join(tokens['most_frequent'])}"
