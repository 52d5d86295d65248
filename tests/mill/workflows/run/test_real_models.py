"""Counted models on public corpora, which are in SEQMILL_TEST_DATA and not in the repository."""

import gzip
import math
import os
import re
from pathlib import Path

import pytest

import oracle
import seqmill
from ngram_oracle import arpa_log10

DATA = Path(os.environ.get("SEQMILL_TEST_DATA", "absent")).resolve()
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not DATA.is_dir(), reason="needs real corpora")]

# From KenLM 0.3.0's lmplz and query: the n-grams of each order, and for models of order 3 and 5
# the perplexity with and without unknown words.
KENLM = {
    "multi30k": ([10213, 80002, 174840, 244283, 272048], (37.4270, 33.4834), (36.1206, 32.2984)),
    "wikitext": ([33279, 619588, 1398955, 1794722, 1914263], (230.8871,) * 2, (224.8116,) * 2),
}


def lines(name):
    text = gzip.decompress((DATA / name).read_bytes()).decode()
    return list(filter(None, map(oracle.clean, text.split("\n"))))


def corpus(name):
    if name == "wikitext":
        return lines("lm/wikitext-2/train.txt.gz"), lines("lm/wikitext-2/test.txt.gz")
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    normalize, moses = MosesPunctNormalizer("en").normalize, MosesTokenizer("en")
    train = (normalize(line.lower()) for line in lines("multi30k/train.en.gz"))
    return [moses.tokenize(each, return_str=True) for each in train], lines(
        "multi30k/tok/val.en.gz"
    )


def lm_job(space, **data):
    settings = {"filter": {"enabled": False}, "tokenizer": {"kind": "space"}}
    return space.job("train", task="lm", languages=["en"], data=data, **settings)


@pytest.mark.parametrize("name", KENLM)
def test_kneser_ney_gives_kenlms_counts_and_perplexity(space, name):
    for file, text in zip(("train", "test"), corpus(name), strict=True):
        space.write(file, "\n".join(text))
    lm_job(space, test=[{"path": "test"}], chunk_lines=7000)
    counts, *perplexities = KENLM[name]
    for order, expected in zip((3, 5), perplexities, strict=True):
        result = space.run(f"ngram.order={order}", f"data.partitions={order}", until="evaluate")
        assert result["training"]["ngrams"] == counts[:order]
        found = [result["metrics"][f"test.perplexity{each}"] for each in ("", "_without_oov")]
        assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["test", "toy0", "toy1", "turtle"])
def test_other_tools_arpa_files_load(name):
    text = (path := DATA / f"formats/arpa/{name}.arpa").read_text()
    ngrams = re.findall(r"(?im)^\s*-[\d.]+\s+((?:[a-z]+ )*[a-z]+)\s", text)
    sentences = [*ngrams, " ".join(ngrams), f"{ngrams[-1]} unheard {ngrams[0]}"]
    found = seqmill.load_model(path).score(sentences).log_probs / math.log(10)
    assert found == pytest.approx([arpa_log10(text, each.split()) for each in sentences], rel=1e-6)


@pytest.mark.parametrize("name", ["toy0", "toy1"])
def test_fallback_discounts_give_lmplzs_model(space, name):
    space.write("train", text := (DATA / f"formats/arpa/{name}.txt").read_text())
    ours = seqmill.load_model(lm_job(space).run(until=None)["model"]["path"])
    theirs = seqmill.load_model(DATA / f"formats/arpa/{name}.arpa")
    sentences = [*text.split("\n"), text[::-1].replace("\n", " ? ")]
    assert ours.score(sentences).log_probs == pytest.approx(
        theirs.score(sentences).log_probs, rel=1e-5
    )


def test_the_tagger_is_right_on_nine_words_in_ten_of_ud_english(space):
    train, test = (
        str(DATA / f"labelled/ud-ewt/en_ewt-ud-{s}.conllu.gz") for s in ("train", "test")
    )
    data = {"test": [{"path": test}]}
    space.job(
        train, task="tag", languages=["en"], data=data, tokenizer={}, filter={"enabled": False}
    )
    result = space.run(until="evaluate")
    assert (result["rows"]["kept"], result["metrics"]["test.accuracy"] >= 0.9) == (12_544, True)
