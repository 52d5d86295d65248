import hashlib

import numpy as np
import pytest

from seqcore.base.bloom_filter import BloomFilter


def filled(bloom, keys):
    bloom.add(bits := np.zeros(bloom.size, np.uint8), keys)
    return bits


@pytest.mark.parametrize("most_bytes", [2_000, 20_000, 10**6])
def test_it_has_every_key_and_claims_others_at_its_stated_rate(most_bytes):
    keys, others = np.random.default_rng(0).integers(0, 2**64, (2, 20_000), np.uint64)
    bloom = BloomFilter.for_keys(len(keys), most_bytes)
    bits = filled(bloom, keys)
    assert bloom.size <= most_bytes
    assert bloom.contains(bits, keys).all()
    assert bloom.contains(bits, others).mean() == pytest.approx(
        bloom.error_rate, rel=0.15, abs=1e-5
    )


def test_the_stored_bits_stay_the_same():
    bits = filled(BloomFilter(1024, 16, 0), np.arange(100, dtype=np.uint64))
    assert hashlib.sha256(bits).hexdigest()[:16] == "0ea65edf7fe08347"
