"""Transformers folders as they are really saved, and those that must be refused."""

import json
import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from published import write_published
from seqcore import InputError, load_model
from seqcore.backends.transformers.adoption import as_model_folder
from seqcore.base.checksums import file_digest
from seqcore.inference.model_folder import read_provenance

LINES = ["The cat sees a dog."]


@pytest.fixture
def folder(published, tmp_path):
    return shutil.copytree(published("gpt2"), tmp_path / "model")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def pickle_weights(folder, **options):
    weights = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    tied = {"lm_head.weight": weights["transformer.wte.weight"]}
    torch.save(weights | tied, folder / "pytorch_model.bin", **options)


@pytest.mark.parametrize("layout", ["shards", "pickle", "old pickle", "bf16"])
def test_every_layout_of_the_weights_gives_the_same_scores(published, folder, layout):
    if layout == "shards":
        folder = write_published("gpt2", folder.with_name("shards"), max_shard_size="20KB")
        assert len(list(folder.glob("model-*.safetensors"))) > 2
    elif layout == "bf16":
        weights = load_file(path := folder / "model.safetensors")
        save_file({name: each.bfloat16() for name, each in weights.items()}, path.with_name("new"))
        path.with_name("new").replace(path)
    else:
        pickle_weights(folder, _use_new_zipfile_serialization=layout == "pickle")
    found, expected = (load_model(x).score(LINES).log_probs for x in (folder, published("gpt2")))
    assert found == pytest.approx(expected, rel=0.01 if layout == "bf16" else 1e-6)


class _MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickle_that_would_run_code_is_refused_unrun(folder):
    (folder / "model.safetensors").unlink()
    torch.save({"weight": _MakesAFolder(folder / "ran")}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"could run code.*model\.safetensors"):
        load_model(folder)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config.json", {"model_type": "mine"}, "network needs code"),
        ("config.json", {"architectures": ["MyModel"]}, "network needs code"),
        ("tokenizer_config.json", {"tokenizer_class": "MyTokenizer"}, "tokenizer needs code"),
        ("config.json", {"_attn_implementation_internal": "someone/kernel"}, None),
        ("config.json", {"attn_implementation": "someone/kernel"}, None),
        ("tokenizer_config.json", {}, None),
    ],
)
def test_code_in_the_folder_never_runs(folder, file, changes, message):
    (folder / "own.py").write_text(f"import os\nos.mkdir({str(folder / 'ran')!r})\n")
    names = "AutoConfig", "AutoModelForCausalLM"
    auto_map = dict.fromkeys(names, "own.Mine") | {"AutoTokenizer": ["own.Mine", None]}
    edit(folder / file, auto_map=auto_map, **changes)
    if message:
        with pytest.raises(InputError, match=message):
            load_model(folder)
    else:
        assert load_model(folder).model.model.config._attn_implementation == "sdpa"
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda x: edit(x / "config.json", n_layer=3), "do not fit its config"),
        (lambda x: edit(x / "config.json", n_inner=7), "do not fit its config"),
        (lambda x: edit(x / "config.json", model_type="vit"), 'It is a "vit" model'),
        (lambda x: edit(x / "config.json", model_type="next"), "Upgrade Transformers"),
        (lambda x: edit(x / "config.json", quantization_config={"bits": 4}), "quantized"),
        (lambda x: (x / "config.json").rename(x / "adapter_config.json"), "only an adapter"),
        (lambda x: (x / "config.json").write_text("{"), "cannot be loaded"),
        (lambda x: (x / "model.safetensors").unlink(), "neither model.safetensors nor"),
        (lambda x: os.truncate(x / "model.safetensors", 9000), "weights are damaged"),
        (lambda x: (x / "tokenizer.json").unlink(), "has no tokenizer"),
        (lambda x: (x / "tokenizer.json").write_text("{}"), "tokenizer cannot be loaded"),
    ],
)
def test_a_folder_that_cannot_work_is_refused_by_name(folder, damage, message):
    damage(folder)
    with pytest.raises(InputError, match=message) as refusal:
        load_model(folder)
    assert str(folder) in str(refusal.value)


@pytest.mark.parametrize(
    ("card", "licence"),
    [
        ("---\r\nlicense: mit\r\n---\r\n", "mit"),
        ("---\nlicense: other\nlicense_name: qwen\n---\n", "qwen"),
        ("---\nlicense: [mit, cc-by-4.0]\n---\n", "mit, cc-by-4.0"),
        ("---\nlicense: [\n---\n", None),
        ("No table.", None),
    ],
)
def test_the_provenance_has_the_licence_and_the_digests(folder, card, licence):
    (folder / "README.md").write_bytes(card.encode())
    with as_model_folder(folder) as adopted:
        provenance = read_provenance(adopted)
    assert provenance["published"] == {"licence": licence}
    digests = provenance["hugging_face_files"]
    assert {"config.json", "model.safetensors", "tokenizer.json"} <= set(digests)
    assert all(digest == file_digest(folder / name) for name, digest in digests.items())
