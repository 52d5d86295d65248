import gzip
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import counted
from ngram_oracle import arpa_log10
from seqcore.base.errors import InputError
from seqcore.counted.ngram import arpa_export, search
from seqcore.inference.ngram_model import NgramLanguageModel

# "b a" is the context of a trigram, and is not listed itself.
ARPA = """Made for a test.

\\data\\
ngram 1=5
ngram 2=3
ngram 3=2

\\1-grams:
-1.5\t<unk>
-99\t<s>\t-0.3
-0.7\t</s>
-0.5\ta\t-0.2
-0.6\tb\t0.1

\\2-grams:
-0.2\t<s> a\t-0.4
-0.3\ta b\t-0.15
-0.25\tb </s>

\\3-grams:
-0.1\t<s> a b
-0.05\tb a a

\\end\\
"""
LINES = ["a b", "", "b a a", "b a b x a", "x"]
SENTENCES = st.lists(st.lists(st.sampled_from("abcd"), max_size=7).map(" ".join), min_size=1)


def opened(tmp_path, content, name="lm.arpa"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return NgramLanguageModel.from_arpa(tmp_path / name)


def log10(model, lines):
    return pytest.approx(model.score(lines).log_probs / math.log(10), abs=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        ARPA,
        "\ufeff" + ARPA.partition("\n\n")[2].replace("\n", "\r\n"),
        ARPA.replace("\t", "  ").replace("=", " = ").replace("\n", " \n\n"),
        ARPA.replace("<unk>", "<UNK>").replace("\\data", "\\DATA").rstrip(),
    ],
)
def test_a_file_scores_by_the_backoff_rule_however_it_was_saved(tmp_path, text):
    expected = [arpa_log10(ARPA, line.split()) for line in LINES]
    assert expected[0] == pytest.approx(-0.2 - 0.1 - 0.15 - 0.25)
    assert expected == log10(opened(tmp_path, text), LINES)
    assert expected == log10(opened(tmp_path, gzip.compress(text.encode()), "lm.gz"), LINES)


def test_text_for_a_file_is_not_cleaned(tmp_path):
    word = "10\u00a0000\u00ad"
    model = opened(tmp_path, ARPA.replace("\tb", f"\t{word}").replace(" b", f" {word}"))
    assert log10(model, [f"a {word}\r"]) == [arpa_log10(ARPA, ["a", "b"])]


@pytest.mark.parametrize("suffix", [".GZ", ".bz2", ".xz", ".zst"])
def test_a_suffix_compresses_an_export_and_a_cut_one_is_refused(tmp_path, suffix):
    (model := opened(tmp_path, ARPA)).export_arpa(path := tmp_path / f"lm.arpa{suffix}")
    assert not path.read_bytes().startswith(b"\\data")
    assert log10(NgramLanguageModel.from_arpa(path), LINES) == model.score(
        LINES
    ).log_probs / math.log(10)
    with pytest.raises(InputError, match=path.name):
        opened(tmp_path, path.read_bytes()[:60], path.name)


def test_a_file_with_no_unknown_word_all_but_rules_one_out(tmp_path):
    model = opened(tmp_path, ARPA.replace("-1.5\t<unk>\n", "").replace("1=5", "1=4"))
    assert log10(model, ["x"]) == [-100 - 0.3 - 0.7]


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("\\data\\", "data", 1, "no \\data\\"),
        ("Made", "mmap lm ", 1, "KenLM's binary"),
        ("ngram 1=5", "ngram 1=five", 4, "number of words"),
        ("2=3", "2=4", 20, "end after 3 of the header's 4"),
        ("2=3", "2=2", 18, "expected \\3-grams:"),
        ("3=2", "3=9999999999", 24, "end after 2"),
        ("-0.3\ta b", "-0,3\ta b", 17, "not a number"),
        ("-0.3\ta b", "nan\ta b", 17, "not a number"),
        ("-0.3\ta b", "0.3\ta b", 17, "logarithm"),
        ("a b\t-0.15", "a b a", 17, "backoff weight is not a number"),
        ("\tb </s>", "\tb", 18, "2 word(s)"),
        ("\tb </s>", "\tc </s>", 18, "not among the 1-grams"),
        ("\tb </s>", "\ta b", 18, "listed twice"),
        ("\tb </s>", "\t\udce9 </s>", 18, "UTF-8"),
        ("-0.7\t</s>", "-0.7\t<s/>", 9, "lack </s>"),
        ("\n\\end\\\n", "", 22, "the file's end"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(tmp_path, old, new, line, cause):
    with pytest.raises(InputError) as raised:
        opened(tmp_path, ARPA.replace(old, new).encode(errors="surrogateescape"))
    assert f"lm.arpa:{line}: " in str(raised.value)
    assert cause in str(raised.value)


@pytest.mark.parametrize("smoothing", ["kneser_ney", "add_k"])
@given(SENTENCES, SENTENCES, st.integers(1, 5), st.sampled_from([(), (0, 1)]))
def test_an_export_scores_as_its_model_does(tmp_path_factory, smoothing, lines, more, order, prune):
    model = counted.language_model(lines, order=order, smoothing=smoothing, prune=prune[:order])
    model.export_arpa(path := tmp_path_factory.getbasetemp() / "lm.arpa", overwrite=True)
    lines = [*lines[:3], *more[:3], "a x b"]
    expected = [arpa_log10(path.read_text(), line.split()) for line in lines]
    assert expected == log10(model, lines)
    assert expected == log10(NgramLanguageModel.from_arpa(path), lines)


def test_a_loaded_file_can_be_written_again(tmp_path):
    opened(tmp_path, ARPA).export_arpa(tmp_path / "again.arpa.gz")
    text = gzip.decompress((tmp_path / "again.arpa.gz").read_bytes()).decode()
    assert [arpa_log10(text, line.split()) for line in LINES] == log10(
        opened(tmp_path, ARPA), LINES
    )


def test_words_spelled_like_markers_stay_apart_from_them(tmp_path):
    model = counted.language_model(["<unk> a </s> \\</s>", "<s> a"])
    model.export_arpa(tmp_path / "lm.arpa")
    found = arpa_log10((tmp_path / "lm.arpa").read_text(), ["\\<unk>", "a", "\\\\</s>", "\\</s>"])
    assert [found] == log10(model, ["<unk> a </s> \\</s>"])


def test_an_export_replaces_nothing_and_leaves_nothing_when_refused(tmp_path):
    with pytest.raises(InputError, match="stupid_backoff"):
        counted.language_model(LINES, smoothing="stupid_backoff").export_arpa(tmp_path / "a")
    with pytest.raises(InputError, match="exists"):
        opened(tmp_path, ARPA).export_arpa(tmp_path / "lm.arpa")
    assert [each.read_text() for each in tmp_path.iterdir()] == [ARPA]


@pytest.mark.parametrize("smoothing", ["kneser_ney", "add_k", "mle"])
@pytest.mark.parametrize(("order", "prune"), [(1, ()), (3, ()), (6, ()), (4, (0, 1, 1))])
def test_kenlm_loads_an_export_and_scores_alike(tmp_path, smoothing, order, prune):
    kenlm = pytest.importorskip("kenlm")
    lines = ["a b c a b d", "b c a", "a b c", "d d b c a b", "<unk> c"]
    model = counted.language_model(lines, order=order, smoothing=smoothing, prune=prune)
    model.export_arpa(tmp_path / "lm.arpa")
    peer = kenlm.Model(str(tmp_path / "lm.arpa"))
    lines = lines[:4] if smoothing == "mle" else [*lines[:4], "c x d a", ""]
    assert list(map(peer.score, lines)) == log10(model, lines)


def exported(model, folder):
    model.export_arpa(path := folder / "exported.arpa", overwrite=True)
    return path.read_text()


@given(SENTENCES, st.integers(1, 4), st.sampled_from([(), (0, 1)]), st.sampled_from([1, 20, 200]))
def test_an_export_is_the_same_in_small_blocks_and_without_a_compiler(
    tmp_path_factory, lines, order, prune, longest
):
    lines = [line.replace("d", "é" * longest) for line in lines]
    model = counted.language_model(lines, order=order, prune=prune[:order])
    assert search.library() is not None
    expected = exported(model, tmp_path_factory.getbasetemp())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arpa_export, "_NGRAMS_AT_ONCE", 7)
        patch.setattr(search, "library", lambda: None)
        assert exported(model, tmp_path_factory.getbasetemp()) == expected


def test_an_ngram_whose_suffix_is_not_listed_keeps_its_probability(tmp_path):
    longer = ARPA.replace("3=2", "3=2\nngram 4=1").replace(
        "\\end", "\\4-grams:\n-0.02\tb a a b\n\\end"
    )
    lines = exported(opened(tmp_path, longer), tmp_path).splitlines()
    assert {"-0.0500000\tb a a\t0.0000000", "-0.0200000\tb a a b"} < set(lines)
