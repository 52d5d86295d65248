import pytest

import seqmill
from seqmill.store import open_store
from seqmill.user_code import find_code, keep_code
from workspace import TINY_MODEL, Workspace, computed, numbered_pairs


def test_a_filter_beside_the_job_reruns_when_it_or_its_helper_is_edited(space):
    space.write("a.tsv", "a\tx\nb\ty\nc\tz\n")
    space.write(
        "rules.py",
        "from lists import banned\nkeep = lambda source, target: source != banned.WORD\n",
    )
    space.job("a.tsv", filter={"function": "rules:keep"})
    for word, left in ("a", "bc"), ("b", "ac"):
        space.write("lists/banned.py", f"WORD = {word!r}\n")
        if word == "b":
            assert space.plan()["why"]["filter"] == "the code of rules:keep changed"
        space.run()
        assert "".join(source for source, _ in space.texts()) == left
    assert not any(computed(space.run()).values())
    space.write("rules.py", "keep = lambda source, target: 1 / (source != 'c')\n")
    assert "a.tsv:3: rules:keep failed: ZeroDivisionError" in space.refusal()
    space.write("code.py", "keep = min\n")
    assert "code.py is hidden" in space.refusal("filter.function=code:keep")
    assert "rules:gone cannot be imported" in space.refusal("filter.function=rules:gone")


@pytest.mark.slow
def test_spacy_tokenizes_each_side_and_its_model_runs_only_if_trusted(space, monkeypatch):
    space.write("a.tsv", "I don't go.\tJ'y vais.\n" + numbered_pairs(30))
    space.write("words.py", "import spacy\nen, fr = spacy.blank('en'), spacy.blank('fr')\n")
    tokenizer = {"kind": "custom", "function": ["words:en", "words:fr"]}
    space.job("a.tsv", **TINY_MODEL | {"tokenizer": tokenizer})
    folder = space.run(until=None)["model"]["path"]
    assert space.show("rows")[0]["tokens"] == [
        ["I", "do", "n't", "go", "."],
        ["J'", "y", "vais", "."],
    ]
    assert "n't" in [entry["token"] for entry in space.show("vocab")]
    with pytest.raises(seqmill.InputError, match="SEQMILL_TRUST=words:en,words:fr"):
        seqmill.load_model(folder)
    monkeypatch.setenv("SEQMILL_TRUST", "words:en,words:fr")
    assert len(seqmill.load_model(folder).translate(["I don't go.", "word1"])) == 2


def test_the_stores_copy_of_some_code_is_the_same_code_and_its_files_count(tmp_path):
    space, paths = Workspace(tmp_path), ["own_rules:keep"]
    space.write("own_rules.py", "from own_words import keep")
    space.write("own_words.py", "def keep(*texts): return True")
    space.write("lists/words.txt", "one")
    space.write("corpus.tsv", "not shipped")
    where = str(tmp_path), ["lists/*"]
    before = find_code(paths, *where).digest
    for _ in range(2):
        kept = keep_code(paths, *where, open_store(space.store))
        assert set(kept.files) == {"own_rules.py", "own_words.py", "lists/words.txt"}
        assert find_code(paths, str(kept.address), where[1]).digest == before
    space.write("lists/words.txt", "two")
    assert find_code(paths, *where).digest != before


def test_code_that_was_changed_in_the_store_is_not_run(tmp_path):
    space, paths = Workspace(tmp_path), ["kept_rules:keep"]
    space.write("kept_rules.py", "keep = min")
    kept = keep_code(paths, str(tmp_path), [], open_store(space.store))
    (kept.path / "kept_rules.py").write_text("keep = max")
    with pytest.raises(seqmill.SeqmillError, match="damaged"):
        find_code(paths, str(kept.address))
