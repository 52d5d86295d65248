import shutil

import pytest

import seqmill
from seqcore.base.importing import import_function
from seqmill.engine.user_code import copy_code_to_store, find_code
from seqmill.store import open_store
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
    refusal = space.refusal("filter.function=rules:gone")
    assert "rules:gone cannot be imported" in refusal
    assert "Correct the name" in refusal
    assert "Install its module" in space.refusal("filter.function=gone:keep")


def test_a_plan_tells_apart_the_functions_of_one_module(space):
    space.write("a.tsv", "a\tx\n")
    space.write("rules.py", "def first(*texts): return True\nsecond = first\n")
    space.job("a.tsv", filter={"function": "rules:first"}).run()
    both = "data.train=[{path='a.tsv'}, {path='a.tsv', filter={function='rules:second'}}]"
    assert "the code of rules:second is new" in space.plan(both)["why"]["filter"]
    assert "gone" not in space.plan(both)["why"]["filter"]


@pytest.mark.slow
def test_spacy_tokenizes_each_side_and_its_model_runs_only_if_trusted(
    space, without_ray, monkeypatch
):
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
        kept = copy_code_to_store(paths, *where, open_store(space.store))
        assert set(kept.files) == {"own_rules.py", "own_words.py", "lists/words.txt"}
        assert find_code(paths, str(kept.address), where[1]).digest == before
    space.write("lists/words.txt", "two")
    assert find_code(paths, *where).digest != before


def test_code_that_was_changed_in_the_store_is_not_run(tmp_path):
    space, paths = Workspace(tmp_path), ["kept_rules:keep"]
    space.write("kept_rules.py", "keep = min")
    kept = copy_code_to_store(paths, str(tmp_path), [], open_store(space.store))
    (kept.path / "kept_rules.py").write_text("keep = max")
    with pytest.raises(seqmill.SeqmillError, match="damaged"):
        find_code(paths, str(kept.address))


HEADER = "import functools, os, pathlib\nHERE = pathlib.Path(__file__).parent\n"
KEEP = "\nkeep = lambda source, target: source not in banned()\n"
# The names are put together, so that only watching the code shows which file it reads.
READERS = {
    "on import": "WORDS = (HERE / ('bad' + '.txt')).read_text()\nbanned = lambda: WORDS",
    "once": "banned = functools.cache(lambda: open('bad' + '.txt').read())",
    "outside": "banned = lambda: open(os.path.join(HERE, '..', 'bad' + '.txt')).read()",
    "if there": "F = HERE / ('bad' + '.txt')\nbanned = lambda: F.read_text() if F.exists() else ''",
    "listed": "banned = lambda: ''.join(each.read_text() for each in HERE.glob('l*/*'))",
    "compiled": "import pyarrow\nbanned = lambda: pyarrow.OSFile('bad.txt').read().decode()",
}


@pytest.mark.parametrize(
    ("reader", "file", "is_optional"),
    [
        ("on import", "code/bad.txt", False),
        ("once", "bad.txt", False),
        ("outside", "bad.txt", False),
        ("if there", "code/bad.txt", True),
        ("listed", "code/lists/bad.txt", True),
        ("compiled", "bad.txt", False),
    ],
)
def test_a_filter_reruns_when_a_file_that_it_reads_changes(
    tmp_path, shared_ray, monkeypatch, reader, file, is_optional
):
    space = Workspace(tmp_path / "project")
    space.write("a.tsv", "a\tx\nb\ty\nc\tz\n")
    space.write("code/rules.py", HEADER + READERS[reader] + KEEP)
    space.job("a.tsv", python_path="code", filter={"function": "rules:keep"})
    monkeypatch.chdir(space.folder)

    def kept():
        return "".join(source for source, _ in space.texts())

    def is_planned():
        return bool(computed(space.plan(until="filter"))["filter"])

    if is_optional:
        assert kept() == "abc"
    for word, left in ("a", "bc"), ("b", "ac"):
        space.write(file, word)
        assert is_planned()
        assert kept() == left
    space.write("notes.txt", "unrelated")
    space.write("job.toml", space.job_file.read_text() + "# A comment.\n")
    assert not is_planned()

    # A copy follows its own file, although the original's is still there, and then moves.
    space = Workspace(shutil.copytree(space.folder, tmp_path / "copy"))
    monkeypatch.chdir(space.folder)
    assert not is_planned()
    space.write(file, "c")
    assert kept() == "ab"
    shutil.rmtree(tmp_path / "project")
    space = Workspace(space.folder.rename(tmp_path / "moved"))
    assert not is_planned()


def test_what_a_filter_writes_is_not_its_input(space):
    space.write("a.tsv", "a\tx\n")
    log = space.write("calls.log", "")
    space.write(
        "rules.py", f"def keep(*_):\n  with open({str(log)!r}, 'a') as f: return f.write('.')"
    )
    space.job("a.tsv", filter={"function": "rules:keep"})
    for _ in range(2):
        space.run(until="filter")
    assert log.read_text() == "."


def test_a_tokenizer_reruns_when_a_file_that_it_reads_changes(space):
    space.write("a.tsv", "a-b+c\tx\n")
    split = "split = lambda text: text.split(mark())"
    mark = "mark = functools.cache(lambda: (HERE / ('mark' + '.txt')).read_text())\n"
    space.write("words.py", HEADER + mark + split)
    space.job("a.tsv", tokenizer={"kind": "custom", "function": "words:split"})
    for mark, tokens in ("-", ["a", "b+c"]), ("+", ["a-b", "c"]):
        space.write("mark.txt", mark)
        assert computed(space.run(until="encode"))["encode"] == 1
        assert set(tokens) <= {entry["token"] for entry in space.show("vocab")}
        assert space.show("rows")[0]["tokens"][0] == tokens


def test_files_that_code_reads_go_to_the_nodes_only_if_they_are_listed(tmp_path, monkeypatch):
    space, paths = Workspace(tmp_path), ["sent_rules:keep"]
    for name in (
        "code/first.txt",
        "code/lists/later.txt",
        "code/here.txt",
        "code/.env",
        "code/other",
    ):
        space.write(name, name)
    space.write(
        "code/sent_rules.py",
        HEADER + "first = (HERE / ('first' + '.txt')).read_text(), open('here.txt').read()\n"
        "keep = lambda: [*first, (HERE / 'lists' / 'later.txt').read_text(), str(HERE / '.env')]",
    )
    monkeypatch.chdir(folder := str(tmp_path / "code"))
    with pytest.raises(seqmill.InputError, match=r"python_files lacks \S*here.txt, \S*later.txt, "):
        copy_code_to_store(paths, folder, ["first.txt"], open_store(space.store))
    assert not space.store.exists()
    kept = copy_code_to_store(paths, folder, ["**/*.txt"], open_store(space.store))
    assert set(kept.files) == {"sent_rules.py", "first.txt", "lists/later.txt", "here.txt"}
    monkeypatch.chdir("/")
    with find_code(paths, str(kept.address)).running():
        texts = import_function(paths[0])()
    assert texts[:3] == ["code/first.txt", "code/here.txt", "code/lists/later.txt"]
