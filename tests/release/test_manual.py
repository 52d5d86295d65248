"""The manual's examples run as written, on generated files that have the names the examples use."""

import gzip
import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest
import tomli_w

import formats
import seqmill
from seqmill.cli.arguments import parse, parsers
from seqmill.config.schema import job_keys
from seqmill.workflows.demo import generate_corpus
from workspace import Workspace

ROOT = Path(__file__).parents[2]
PAGES = {each.stem: each for each in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
PAGES["CHANGELOG"] = ROOT / "CHANGELOG.md"
PAIRS = [line.split("\t") for line in generate_corpus(600)[1:].split("\n") if len(line) < 200]
PAIRS = [pair for pair in PAIRS if len(pair) == 2 and all(map(str.isprintable, pair))]
QUICK = "train.steps=12 model.layers=1 model.dim=16"


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGES[page].read_text())


def commands(page):
    """Yield the arguments of each seqmill command on the page, and its stdin: a text or a file."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        words = shlex.split(line.replace("$both", ""), comments=True)
        if "seqmill" in words[:1] or words[2:4] == ["|", "seqmill"]:
            rest = [*words[words.index("seqmill") + 1 :], "|"]
            end = min(rest.index(each) for each in "|<>" if each in rest)
            echoed = words[1] if words[0] == "echo" else ""
            yield rest[:end], Path(rest[end + 1]) if rest[end] == "<" else echoed


@pytest.mark.parametrize("page", PAGES)
def test_jobs_load_commands_parse_and_links_lead_somewhere(page, tmp_path):
    for text in blocks(page, "toml"):
        text = f"train = [{text}]" if text.startswith("{") else text
        text = f"[data]\n{text}" if text.startswith("train =") else text
        job = {"name": "a", "languages": ["en", "de"], "data": {"train": [{"path": "a.tsv"}]}}
        job |= tomllib.loads(text.replace("…", "0" * 64))
        seqmill.load_job(Workspace(tmp_path).write("job.toml", tomli_w.dumps(job)))
    for arguments, _ in commands(page):
        parse(arguments)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        file = PAGES[page].parent / target if target else PAGES[page]
        assert file.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", file.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]


def test_the_manual_has_every_command_flag_and_page_and_only_real_keys():
    text = PAGES["commands"].read_text()
    for name, parser in parsers()[1].items():
        assert f"`seqmill {name}" in text
        for flags in filter(None, (each.option_strings for each in parser._actions[1:])):
            assert any(re.search(rf"{each}\b", text) for each in flags), flags
    assert all(
        f"({page.relative_to(ROOT)})" in PAGES["README"].read_text()
        for page in list(PAGES.values())[1:]
    )
    our_keys = "".join(re.findall(r"(?m)^\| (`[^|]*)", PAGES["other-tools"].read_text()))
    assert set(re.findall(r"`(.*?)`", our_keys)) < set(dict(job_keys()))


@pytest.fixture
def user(space, monkeypatch):
    monkeypatch.chdir(space.folder)
    monkeypatch.setenv("SEQMILL_STORE", str(space.store))
    english, other = ("\n".join(side) for side in zip(*PAIRS, strict=True))
    for name, text in {"corpus.en": english, "corpus.de": other, "news.en": english}.items():
        space.write(f"{name}.gz", gzip.compress(text.encode()))
    for name in ("input.en", "text.en", "text.txt", "output.de", "a.de", "b.de"):
        space.write(name, "The cat sees a dog.\nA king likes the woman, not the man.\n")
    space.write("news.txt", english + "\nA king likes the woman , not the man ." * 9)
    space.write("memories/a.tmx", formats.tmx(PAIRS[:20], ("en", "de")))
    space.write("de.po", formats.po([("The cat sees %s.", "")], header="Language: de\\n"))
    space.write("crawl.tsv", "".join(f"{a} Yes.\t{b} Ja.\n" for a, b in PAIRS[:50]))
    return space


def run(space, *lines):
    for line in lines:
        arguments, stdin = (line.split(), "") if isinstance(line, str) else line
        data = stdin.read_bytes() if isinstance(stdin, Path) else stdin.encode()
        outcome = space.command(*arguments, stdin=data)
        has_result = bool(outcome.out) or (
            "-o" in arguments and Path(arguments[arguments.index("-o") + 1]).exists()
        )
        assert (outcome.status, has_result) == (0, True), (arguments, outcome.err)


def follow(space, page, pattern, model=None):
    """Run the page's commands and Python examples that match the pattern."""
    matching = [each for each in commands(page) if re.search(pattern, " ".join(each[0]))]
    scripts = [each for each in blocks(page, "python") if re.search(pattern, each)]
    assert matching or scripts
    for arguments, stdin in matching:
        if "--address" not in arguments:
            run(space, ([model if each == "MODEL" else each for each in arguments], stdin))
    for script in scripts:
        exec(script, {"seqmill": seqmill})


def quick(text):
    return text.replace("steps = 2000", "steps = 12\n[model]\nlayers = 1\ndim = 16")


@pytest.mark.slow
def test_the_demo_says_it_is_generated_reaches_a_high_bleu_and_serves_the_examples(user):
    outcome = user.command("demo", "--json")
    assert (outcome.status, "generated" in outcome.err) == (0, True), outcome.err
    result = json.loads(outcome.out)
    assert result["metrics"]["test.bleu"] > 90
    reasons = {"holdout", "too_long", "empty", "duplicate", "ratio", "malformed"}
    assert result["rows"]["dropped"].keys() == reasons
    follow(user, "README", "demo")
    follow(user, "python", "demo")


@pytest.mark.slow
def test_ones_own_corpus(user):
    user.write("job.toml", quick(blocks("README", "toml")[0]))
    user.write("rules.py", blocks("filters", "python")[0])
    run(user, "run job.toml", "run job.toml name=news-en-de", "run job.toml decode.beam=2")
    run(user, "run job.toml name=news-en-de decode.beam=2")
    run(user, "run job.toml name=news-en-de decode.beam=3 gate={}")
    follow(user, "README", "my-en-de|exported")
    user.folder.joinpath("exported").rename("earlier")
    for page in ("evaluating", "tracking", "models"):
        follow(user, page, ".")
    follow(user, "translating", "news-en-de|heat-map", "models:/my-en-de/1")
    run(user, "run job.toml filter.function=rules:keep --until filter")
    follow(user, "filters", "funnel|line ")


@pytest.mark.slow
def test_counted_models(user):
    user.write("job.toml", blocks("counted-models", "toml")[0])
    user.write("pos.toml", blocks("counted-models", "toml")[-1])
    words = (f"{n}\t{w}\t_\t{'NV'[n % 2]}" + "\t_" * 6 for n, w in enumerate("abc", start=1))
    user.write("train.conllu", "\n".join(words) + "\n\n")
    run(user, "run job.toml", "run pos.toml")
    follow(user, "counted-models", ".")


@pytest.mark.slow
def test_networks(user, without_ray):
    language_model, classifier = blocks("networks", "toml")
    user.write("job.toml", language_model)
    user.write("reviews.toml", re.sub(r"from = .*", "", classifier))
    rows = [("review", "stars"), *((text, len(text) % 2) for text, _ in PAIRS)]
    user.write("reviews.csv", formats.csv_text(rows))
    run(user, f"run job.toml {QUICK}", f"run reviews.toml {QUICK}")
    run(
        user, f"run job.toml {QUICK} name=vectors task=embed model.kind=word2vec filter.dedup=false"
    )
    follow(user, "networks", "(?<!vectors=)models:/(news-lm|reviews|vectors)")
