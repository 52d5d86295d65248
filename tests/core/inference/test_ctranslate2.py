"""Exports against the torch models that they come from."""

import subprocess
import sys
from dataclasses import replace

import pytest

import families
from families import LINES, ROWS
from seqcore.backends.export import export_ctranslate2
from seqcore.base.errors import InputError
from seqcore.decoding.config import Search
from seqcore.inference.ctranslate2 import translator
from seqcore.loading import load_model
from untrained import untrained

UNSEEN = ["we eat old fish now", "", "cats", "red zebras fly home " * 15, "<eos> <pad> dogs"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model = families.train(families.build("translate", "transformer"))
    return families.save(model, tmp_path_factory.mktemp("saved"))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"norm": "post", "tie_embeddings": False},
        {"positions": "learned", "max_positions": 6},
        {"positions": "rotary"},
        {"layers": 3, "decoder_layers": 1},
        {"positions": "rotary", "norm": "post", "layers": 1, "heads": 4},
    ],
    ids=str,
)
def test_an_export_writes_the_same_text_with_the_same_scores(tmp_path, settings, monkeypatch):
    monkeypatch.setattr(translator, "_ROWS_IN_A_GROUP", 3)
    model = families.train(families.build("translate", "transformer", settings), steps=50)
    export_ctranslate2(families.save(model, tmp_path), tmp_path / "out", "fp32", False)
    exported = load_model(tmp_path / "out")
    assert exported.translate(LINES + UNSEEN, beam=1) == model.translate(LINES + UNSEEN, beam=1)
    ours, theirs = ([b.score for [b] in m.n_best(LINES, 1, beam=1)] for m in (model, exported))
    assert theirs == pytest.approx(ours, abs=2e-3)
    # An export gives the little that <pad> and <bos> had to the other tokens.
    expected = model.likelihoods(*ROWS["translate"])
    assert exported.likelihoods(*ROWS["translate"]) == [
        pytest.approx(x, abs=0.03) for x in expected
    ]


def test_an_export_keeps_quotas_as_its_model_does(tmp_path):
    model = untrained(True)
    export_ctranslate2(families.save(model, tmp_path), tmp_path / "out", "fp32", False)
    sources = model._encode(["the cat sees a dog", "a red car sees a red cat", "Go!"])
    copied = {each: each for each in range(8, len(model.processor.tokenizers[1].vocabulary))}
    free = Search(replace(model.settings.decode, beam=1), 1, None, False, False, True)

    def outputs(translator, search):
        found = translator._search(sources, search)
        return [best for _, [best] in sorted(x for each in found for x in zip(*each, strict=True))]

    ours, theirs = (
        outputs(each, replace(free, copied=copied))
        for each in (model, load_model(tmp_path / "out"))
    )
    assert [x.tokens for x in theirs] == [x.tokens for x in ours]
    assert [x.tokens for x in ours] != [x.tokens for x in outputs(model, free)]
    assert [x.log_prob for x in theirs] == pytest.approx([x.log_prob for x in ours], rel=0.02)


def test_int8_is_smaller_and_translates_without_torch(saved, tmp_path):
    for precision in ("fp32", "int8"):
        export_ctranslate2(saved, tmp_path / precision, precision, False)
    whole, small = ((tmp_path / each / "model.bin").stat().st_size for each in ("fp32", "int8"))
    assert small < whole / 2
    script = f"""
import sys
sys.modules["torch"] = None
from seqcore.loading import load_model
print(load_model(sys.argv[1]).translate({LINES!r}))
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "int8"], text=True)
    assert printed == f"{ROWS['translate'][1]!r}\n"


@pytest.mark.parametrize(
    ("task", "kind", "named"), [("translate", "gru", "model.kind"), ("lm", "transformer", "task")]
)
def test_what_it_cannot_express_is_refused_by_name(tmp_path, task, kind, named):
    with pytest.raises(InputError, match=f"^{named} is"):
        export_ctranslate2(
            families.save(families.build(task, kind), tmp_path), tmp_path / "out", "fp32", False
        )
    assert not (tmp_path / "out").exists()


def test_only_an_earlier_export_is_ever_replaced(saved, tmp_path):
    export_ctranslate2(saved, out := tmp_path / "out", "fp32", False)
    for target, overwrite, expected in (out, False, "--overwrite"), (saved, True, "something else"):
        with pytest.raises(InputError, match=expected):
            export_ctranslate2(saved, target, "fp32", overwrite)
    export_ctranslate2(saved, out, "int8", True)
    assert "int8" in (out / "provenance.json").read_text()
    assert "DOGS" in load_model(out).translate(["red cats"], glossary={"cats": "DOGS"})[0]
    with pytest.raises(InputError, match="cannot do `exact`"):
        load_model(out).translate(LINES, exact=True)
