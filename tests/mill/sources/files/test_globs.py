import glob
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.base.errors import InputError
from seqmill.config.data import Source
from seqmill.sources.files.globs import local_matches
from seqmill.sources.files.locate import locate


def paired(folder, patterns, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    groups = locate(Source(path=tuple(patterns)), str(folder), ("en", "de"), "train", "train[0]")
    return [[str(Path(each.address).relative_to(folder)) for each in group] for group in groups]


@pytest.mark.parametrize(
    ("patterns", "pairs"),
    [
        ("en/*.txt de/*.txt", ["en/a.txt de/a.txt", "en/b.txt de/b.txt"]),
        ("*.en *.de.gz", ["a.en a.de.gz", "a.b.en a.b.de.gz"]),
        ("*.en* *.de*", ["a.en.gz a.de", "b.en b.de.xz"]),
        ("**/*.en **/*.de", ["a.en a.de", "x/a.en x/a.de", "x/y/a.en x/y/a.de"]),
        ("en/** de/**", ["en/a de/a", "en/x/a de/x/a"]),
        ("en/**/*.txt de/*.txt", ["en/a.txt de/a.txt"]),
        ("part[12]?.en part[12]?.de", ["part1a.en part1a.de", "part2a.en part2a.de"]),
        ("en/* de/*", ["en/a.en-de.en de/a.en-de.de", "en/b.de-en.en de/b.de-en.de"]),
        ("en/* de/*", ["en/en.txt de/de.txt", "en/english_2.txt de/german_2.txt", "en/f de/f"]),
        ("*.1 *.2", ["app_en-US.1 app_de-DE.2", "x.eng_Latn.1 x.deu_Latn.2"]),
        ("*.en *.de", ["news18-src.en news18-ref.de", "news19-src.en news19-ref.de"]),
        ("hard/* easy/*", ["hard/a.hard easy/a.easy"]),
        ("only.en *.de", ["only.en other.de"]),
    ],
)
def test_files_pair_up_by_what_the_wildcards_match(tmp_path, patterns, pairs):
    expected = [each.split() for each in pairs]
    names = [name for pair in expected for name in pair]
    assert paired(tmp_path / "in [1]", patterns.split(), names) == expected


@pytest.mark.parametrize(
    ("patterns", "names", "lonely"),
    [
        ("*.en *.de", "a.en b.en a.de c.de", ["b.en", "c.de"]),
        ("*.en *.de", "b.en c.de", ["b.en", "c.de"]),
        ("*.en *.de", "a.en a.de b.de", ["b.de"]),
        ("**/*.en **/*.de", "x/a.en y/a.de", ["x/a.en", "y/a.de"]),
        ("*.en *.de", "a.en-de.en a.de-en.de", ["a.en-de.en", "a.de-en.de"]),
        ("en/* de/*", "en/a.en de/a.fr", ["en/a.en", "de/a.fr"]),
        ("en/* de/*", "en/a.en de/a.de de/a.deu", ["en/a.en", "de/a.de", "de/a.deu"]),
    ],
)
def test_a_file_with_no_partner_is_refused_by_name(tmp_path, patterns, names, lonely):
    with pytest.raises(InputError) as refusal:
        paired(tmp_path, patterns.split(), names.split())
    assert f"no partner for {', '.join(str(tmp_path / n) for n in lonely)}. " in str(refusal.value)


STEMS = st.sets(st.text("ab1-. ", min_size=1, max_size=3).map("x{}".format), min_size=1, max_size=4)


@given(STEMS, STEMS)
def test_two_sides_are_read_only_if_they_have_the_same_stems(tmp_path_factory, english, german):
    names = [f"{stem}.en" for stem in english]
    folder, patterns = tmp_path_factory.mktemp("globs"), ["*.en", "*.de"]
    found = paired(folder, patterns, names + [f"{stem}.de" for stem in english])
    assert found == [[f"{stem}.en", f"{stem}.de"] for stem in sorted(english)]
    if german - english:
        with pytest.raises(InputError, match="no partner"):
            paired(folder, patterns, [f"{stem}.de" for stem in german])


PIECES = ["*", "**", "**/", "?", "[ab]", "[!a]", "[]a]", "[", "]", "a", "b", "a/", "*/", "+"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join))
def test_noting_what_the_wildcards_match_loses_no_file(tmp_path_factory, pattern):
    folder = tmp_path_factory.getbasetemp() / "tree"
    for name in ("b", "ab", "[", "]", "a+", "a/b", "a/[a]", "a/a/b", "a/a/a/ab", "c/b"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    found = glob.glob(str(folder / pattern), recursive=True)  # noqa: PTH207
    matched = {each.file for each in local_matches(str(folder), Path(pattern))}
    assert matched == {each for each in found if Path(each).is_file()}
