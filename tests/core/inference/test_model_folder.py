"""What a model folder holds besides the model."""

import json

import pytest

import families
from seqcore.backends.export import export_ctranslate2
from seqcore.base.checksums import verify_checksums, write_checksums
from seqcore.base.errors import InputError
from seqcore.inference.model_folder import SETTINGS_FILE, WEIGHTS_FILE, read_settings, write_folder
from seqcore.loading import load_model


@pytest.fixture
def folder(tmp_path):
    plain = families.save(families.build("translate", "transformer"), tmp_path)
    (extra := tmp_path / "extra").write_bytes(b"rows")
    (folder := tmp_path / "with-extras").mkdir()
    parts = read_settings(plain), [plain / "tokenizer-0"], plain / WEIGHTS_FILE, {}
    write_folder(folder, *parts, extras={"seen/a.bin": extra, "seen/b.bin": extra})
    return folder


def test_extra_files_are_checked_only_by_those_who_ask_for_them(folder):
    verify_checksums(folder, ["seen/*", "other/*"])
    assert [each.read_bytes() for each in folder.glob("seen/*")] == [b"rows"] * 2
    for harm in (lambda file: file.write_bytes(b"rowz"), lambda file: file.unlink()):
        harm(folder / "seen/b.bin")
        assert len(load_model(folder).translate(["cats"])) == 1
        with pytest.raises(InputError, match=r"is damaged: seen/b\.bin"):
            verify_checksums(folder, ["seen/*"])


def test_an_export_leaves_extra_files_out(folder, tmp_path):
    export_ctranslate2(folder, tmp_path / "out", "fp32", False)
    verify_checksums(tmp_path / "out", ["seen/*"])
    assert not (tmp_path / "out/seen").exists()


@pytest.mark.parametrize(("says", "expected"), [(True, False), (False, True)])
def test_a_model_that_does_not_say_was_trained_on_words_cut_at_joiners(folder, says, expected):
    document = json.loads((folder / SETTINGS_FILE).read_text())
    document["clean"]["letters_only"] = True
    document["tokenizer"]["kind"] = "moses"
    for table in () if says else ("clean", "tokenizer"):
        del document[table]["split_at_joiners"]
    (folder / SETTINGS_FILE).write_text(json.dumps(document))
    write_checksums(folder)
    settings = read_settings(folder)
    assert (settings.clean.split_at_joiners, settings.tokenizer.split_at_joiners) == (expected,) * 2
