"""JSON arrays, and JSON Lines whose objects differ in their keys."""

import json
import re
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import formats as f
from formats import PAIRS
from reading import read_saved, saved_texts
from seqcore.base.errors import InputError
from seqmill.sources.base import lines
from workspace import Workspace


@given(st.sampled_from([None, 0, 2]), st.booleans(), st.integers(5, 60))
def test_a_json_array_is_read_wherever_its_blocks_end(tmp_path_factory, indent, is_ascii, block):
    saved = "\ufeff" + json.dumps(f.records(PAIRS), indent=indent, ensure_ascii=is_ascii)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK_BYTES", block)
        rows = read_saved(Workspace(tmp_path_factory.mktemp("any")), "a.json", saved)
    starts = [saved.count("\n", 0, each.start()) + 1 for each in re.finditer(r'\{\s*"id', saved)]
    assert rows == [(line, "kept", *pair) for line, pair in zip(starts, PAIRS, strict=True)]


def test_a_json_array_may_hold_pairs_and_must_be_whole(folder):
    for indent, header in product((None, 1), ([], [("en", "fr")])):
        assert saved_texts(folder, "a.json", json.dumps(header + PAIRS, indent=indent)) == PAIRS
    whole = json.dumps(f.records(PAIRS), indent=1)
    for saved in (whole[:-1], whole[:-20], whole + whole, whole.replace("},", "}", 1)):
        with pytest.raises(InputError, match=r"a.json:\d+: .*JSON array"):
            read_saved(folder, "a.json", saved)


def test_objects_of_several_language_pairs_are_matched_by_their_own_keys(folder):
    records = [{"de": "a", "es": "b"}] * 300 + [{"en": "c", "fr": "d"}, {"FR": "f", "eng": "e"}]
    rows = read_saved(folder, "a.jsonl", "\n".join(map(json.dumps, records)))
    assert [row[2:] for row in rows if any(row[2:])] == [("c", "d"), ("e", "f")]
