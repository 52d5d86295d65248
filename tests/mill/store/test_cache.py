import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.base.errors import InputError
from seqmill.store.cache import Cache, CacheFile, release_pins


def fetch(cache, key, size, fetched=None):
    def write(path):
        path.write_bytes(bytes([key]) * size)
        if fetched is not None:
            fetched.append(key)

    return cache.fetch(str(key), {"a/file": CacheFile(size, write)}) / "a/file"


@given(st.lists(st.integers(0, 30), max_size=25))
def test_the_cache_gives_the_right_bytes_and_stays_within_its_limit(tmp_path_factory, keys):
    cache = Cache(tmp_path_factory.mktemp("cache"), limit=1000)
    for key in keys:
        assert fetch(cache, key, 10 * key).read_bytes() == bytes([key]) * 10 * key
        release_pins()
        assert sum(path.stat().st_size for path in cache.root.rglob("file")) <= 1000


def test_the_least_recently_used_goes_first(tmp_path):
    cache, fetched = Cache(tmp_path, limit=350), []
    for key in (1, 2, 3, 1, 4, 1, 3, 2):
        fetch(cache, key, 100, fetched)
        release_pins()
        time.sleep(0.02)  # A file's time ticks coarsely.
    assert fetched == [1, 2, 3, 4, 2]


def test_another_process_takes_nothing_that_is_in_use(tmp_path):
    script = f"""
from pathlib import Path
from seqmill.store.cache import Cache, CacheFile
Cache(Path({str(tmp_path)!r}), 0).fetch("other", {{"x": CacheFile(0, Path.touch)}})
"""
    cache = Cache(tmp_path, limit=1000)
    old = fetch(cache, 1, 100)
    release_pins()
    in_use = fetch(cache, 2, 100)
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (old.exists(), in_use.exists()) == (False, True)


def test_a_stored_name_cannot_lead_out_of_the_cache(tmp_path):
    with pytest.raises(InputError, match="leads out"):
        Cache(tmp_path, 10).fetch("key", {"../../../x": CacheFile(0, lambda path: path.touch())})
