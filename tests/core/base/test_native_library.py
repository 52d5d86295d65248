import numpy as np
import pytest

from seqcore.base import native_library
from seqcore.base.native_library import call, first_build_failure, load_library

DOUBLE_FIRST = 'extern "C" long double_first(const int* values) { return 2L * values[0]; }'


@pytest.fixture
def sources(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(native_library, "_first_failure", None)
    # The command line, which other tests run in this process, keeps records from the root logger.
    monkeypatch.setattr(native_library.log, "handlers", [caplog.handler])
    monkeypatch.setattr(native_library.log, "propagate", False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "code.cpp").write_text(DOUBLE_FIRST)
    return tmp_path


def test_a_library_is_built_once_and_without_a_warning(sources):
    assert call(load_library(sources), "double_first", np.array([2**30], np.int32)) == 2**31
    [built] = (sources / "cache/seqmill").iterdir()
    inode = built.stat().st_ino
    assert load_library(sources)
    assert (built.stat().st_ino, first_build_failure()) == (inode, None)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("no compiler", ["g++ is not on PATH", "Install g++"]),
        ("no header", ["no-omp.h: No such file", "g++ with OpenMP"]),
        ("bad code", ["code.cpp:1:1: error", "Install a recent GNU g++"]),
        ("bad cache", ["Not a directory", "Set XDG_CACHE_HOME"]),
    ],
)
def test_failed_builds_warn_once_with_the_cause_and_the_fix(
    sources, monkeypatch, caplog, fault, words
):
    if fault == "no compiler":
        monkeypatch.setenv("PATH", str(sources))
    elif fault == "bad cache":
        (sources / "cache").write_text("a file, where a folder should be")
    else:
        (sources / "code.cpp").write_text("#include <no-omp.h>" if fault == "no header" else "?")
    assert [load_library(sources, ["-fopenmp"]), load_library(sources)] == [None, None]
    [warning] = caplog.messages
    assert warning == first_build_failure()
    assert [each for each in words if each not in warning] == []


def test_asking_for_the_plain_code_builds_nothing_and_does_not_warn(sources, monkeypatch):
    monkeypatch.setenv("SEQMILL_KERNELS", "plain")
    assert (load_library(sources), first_build_failure()) == (None, None)
    assert not (sources / "cache").exists()
