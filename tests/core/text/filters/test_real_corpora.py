"""The web preset on public corpora, which are in SEQMILL_TEST_DATA and not in the repository."""

import os
from pathlib import Path

import numpy as np
import pytest

from benchmarks.corpus import read_lines
from benchmarks.fair_filter import LEFT_OUT, drop_reasons, read_ntrex
from benchmarks.web_filter import GOOD, NOISE, judged_sets, keeps
from seqcore.text.filters.config import FILTER_PRESETS
from seqcore.text.filters.language_id import are_swapped, language_in_place_of
from seqcore.text.filters.reasons import Reason
from seqcore.text.languages import base_code

DATA = Path(os.environ.get("SEQMILL_TEST_DATA", "absent")).resolve()
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not DATA.is_dir(), reason="needs real corpora")]


@pytest.fixture(scope="module")
def ntrex():
    return read_ntrex(DATA / "languages/ntrex.tsv.xz")


@pytest.mark.parametrize("tag", [str, base_code], ids=["own codes", "short codes"])
def test_professional_translations_are_kept_in_every_language(ntrex, tag):
    shares = {
        code: np.mean(drop_reasons([ntrex["eng"], lines], (tag("eng"), tag(code))) == Reason.KEPT)
        for code, lines in ntrex.items()
        if code not in LEFT_OUT
    }
    assert len(shares) == 123
    assert {code: share for code, share in shares.items() if share < 0.95} == {}


@pytest.mark.parametrize("code", ["deu", "fra", "zho-CN"])
def test_so_are_all_of_ntrexs_lines(code):
    files = (
        DATA / f"formats/ntrex/newstest2019-{each}.txt.gz" for each in ("src.eng", f"ref.{code}")
    )
    assert np.mean(drop_reasons(list(map(read_lines, files)), ("en", code)) == Reason.KEPT) > 0.97


@pytest.mark.parametrize(("code", "stated"), [("fra", "de"), ("nld", "de"), ("por", "es")])
def test_another_language_is_dropped(ntrex, code, stated):
    assert np.mean(drop_reasons([ntrex["eng"], ntrex[code]], ("en", stated)) == Reason.KEPT) < 0.1


def test_no_language_is_taken_for_another(ntrex):
    assert not [code for code, lines in ntrex.items() if language_in_place_of(lines, code)]
    assert language_in_place_of(ntrex["nld"], "de") == "nl"


def test_no_language_is_taken_for_swapped(ntrex):
    assert not [code for code in ntrex if are_swapped(ntrex["eng"], ntrex[code], ("en", code))]


# The floors of noise are what the preset dropped with CLD2 and fixed ratios.
@pytest.mark.parametrize(
    ("release", "noise", "recall"), [("v3", 0.513, 0.9), ("v6", 0.34, 0.92), ("v7", 0.274, 0.95)]
)
def test_paracrawls_noise_is_dropped(release, noise, recall):
    sets = judged_sets(DATA / "paracrawl-judged", release)
    kept = np.concatenate([keeps(sets[each][0], each, FILTER_PRESETS["web"]) for each in sets])
    labels = np.concatenate([each for _, each in sets.values()])
    assert np.mean(~kept[np.isin(labels, NOISE)]) >= noise
    assert np.mean(kept[np.isin(labels, GOOD)]) >= recall
