"""Files, and training sources, that a registered model translates."""

import gzip
import shutil

import pytest

import seqmill
from seqmill.demo import generate_corpus
from workspace import computed

LINES = list(dict.fromkeys(line.split("\t")[0] for line in generate_corpus(60).splitlines()[1:]))[
    :12
]


@pytest.fixture
def model(trained, space):
    """The trained job's English to French model, in this space's registry too."""
    shutil.copy(trained[0].store / "mlflow.db", space.write("store/mlflow.db", b""))
    return seqmill.load_model(trained[1]["model"]["path"])


def test_files_come_out_in_order_and_only_what_is_missing_is_translated(space, model):
    lines = [*LINES[:6], "", "A red\rcar.", *LINES[6:]]
    first = space.write("a b.txt", "\ufeff" + "\r\n".join(lines[:9]))
    second = space.write("c.gz", gzip.compress("".join(f"{e}\n" for e in lines[9:]).encode()))
    arguments = "translate", "models:/test/1", first, second, "--chunk-lines", 4
    expected = "".join(f"{line}\n" for line in model.translate(lines))
    assert space.command(*arguments).out == expected
    shutil.rmtree(next((space.store / "translate").iterdir()))
    outcome = space.command(*arguments, "-o", space.folder / "out.gz")
    assert "Translated 1 slice(s), and reused 4." in outcome.err
    written = gzip.decompress((space.folder / "out.gz").read_bytes()).decode()
    assert (outcome.out, written) == ("", expected)
    outcome = space.command("translate", "models:/test/1", space.write("bad", b"ok\ncaf\xe9\n"))
    assert (outcome.status, "bad:2" in outcome.err) == (2, True)


def test_back_translation_and_distillation_put_the_output_on_the_other_side(space, model):
    space.write("pairs.tsv", "un\tone\n")
    space.write("mono.txt", "\n".join([LINES[0], "", *LINES[1:]]))
    source = {"path": "mono.txt", "translate": {"model": "models:/test/1", "beam": 1}}
    written = model.translate(LINES, beam=1)
    settings = {"filter": {"enabled": False}, "data": {"chunk_lines": 5}}
    space.job("pairs.tsv", source, **settings)
    assert computed(space.plan(until="clean")) == {"translate": 3, "clean": 4}
    assert computed(space.run(until="clean")) == {"translate": 3, "clean": 4}
    assert space.texts()[1:] == list(zip(LINES, written, strict=True))

    source["translate"]["tag"] = "<bt>"
    space.job("pairs.tsv", source, languages=["fr", "en"], **settings)
    assert space.command("gc").status == 0
    assert computed(space.run(until="clean"))["translate"] == 0
    assert space.texts()[1:] == [(f"<bt> {a}", b) for a, b in zip(written, LINES, strict=True)]
    web = space.show("dropped", "filter.enabled=true", "filter.drop_markup=true")
    assert "markup" not in {each["reason"] for each in web}
    [dropped] = space.show("dropped")
    assert (dropped["file"][-8:], dropped["line"], dropped["reason"]) == ("mono.txt", 2, "empty")
    assert "translates en to fr" in space.refusal('languages=["en", "de"]')
