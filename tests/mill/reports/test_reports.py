"""What a run says of itself: comparisons, pages and lineage."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import sacrebleu
from playwright.sync_api import sync_playwright

import seqmill
from seqmill.workflows.demo import generate_corpus
from workspace import Workspace

MARKUP = "<script>alert(1)</script><img src=//127.0.0.1/x> {{ 7*7 }} &amp;"
LINES = list(dict.fromkeys(line.split("\t")[0] for line in generate_corpus(400).split("\n")))
LINES = [line for line in LINES if 2 < len(line.split()) < 20 and line.isascii()]


@pytest.fixture(scope="module")
def translators(trained, tmp_path_factory):
    """The trained job, and then its weights with a search that stops early."""
    space = Workspace(tmp_path_factory.mktemp("translators"))
    shutil.copytree(trained[0].folder, space.folder, dirs_exist_ok=True)
    (space.store / "mlflow.db").unlink()
    cut = "decode.max_length_ratio=0.3", "decode.max_length_extra=2"
    return space, space.run(until=None), space.run(*cut, until=None)


@pytest.fixture(scope="module")
def counted(tmp_path_factory, shared_ray):
    """Two language models. The second has one corpus more, one less and one changed."""
    space = Workspace(tmp_path_factory.mktemp("counted"))
    space.write("parts/1.txt", "\n".join(LINES[30:60]))
    space.write("parts/2.txt", "\n".join(LINES[60:90]))
    space.write("old.txt", "Bygone words\n")
    space.write("live.txt", "\n".join(LINES[90:99]))
    space.write("new <b>.txt", f"{MARKUP}\n{MARKUP}\n{LINES[0]}\n")
    space.write("test.txt", "\n".join([*LINES[:30], MARKUP + "W" * 300]))
    how = {
        "name": "<i>lm",
        "task": "lm",
        "languages": ["en"],
        "data": {"test": [{"path": "test.txt"}]},
    }
    first = space.job("parts/*.txt", "old.txt", "live.txt", **how).run(until=None)
    space.write("live.txt", "\n".join(LINES[90:120]))
    space.job("parts/*.txt", "live.txt", "new <b>.txt", filter={"drop_overlap": False}, **how)
    return space, first, space.run(until=None)


def compared(space, *results):
    outcome = space.command("compare", *(each["run_id"] for each in results), "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def test_a_comparison_finds_the_setting_the_loss_and_the_sentences(translators):
    space, whole, cut = translators
    found = compared(*translators)
    assert set(found["settings"]) == {"decode.max_length_ratio", "decode.max_length_extra"}
    assert [found["data"][k] for k in ("added", "removed", "changed", "vocabularies")] == [[]] * 4
    bleu, perplexity = (found["metrics"][f"valid.{name}"] for name in ("bleu", "perplexity"))
    assert bleu["change"] == cut["metrics"]["valid.bleu"] - whole["metrics"]["valid.bleu"] < 0
    assert (bleu["p_value"] < 0.01, perplexity["p_value"]) == (True, 1)
    lost = found["sentences"]["valid"]["lost"]
    assert [row["change"] for row in lost] == sorted(row["change"] for row in lost)
    score = sacrebleu.CHRF(lowercase=True).sentence_score(
        lost[0]["output_after"], [lost[0]["reference"]]
    )
    assert lost[0]["after"] == pytest.approx(score.score)
    assert "worse" in space.command("compare", "models:/test/1", "models:/test/2").out


def test_a_comparison_finds_the_corpora_the_rows_and_the_words(counted):
    found = compared(*counted)
    names = [[each["name"] for each in found["data"][k]] for k in ("added", "removed", "changed")]
    assert names == [["new <b>.txt"], ["old.txt"], ["live.txt"]]
    rows, [vocabulary] = found["data"]["rows"], found["data"]["vocabularies"]
    assert (rows["kept"]["change"], rows["dropped"]["duplicate"]["change"]) == (21 - 1 + 2, 1)
    assert set(vocabulary["removed"]["most_frequent"]) == {"Bygone", "words"}
    assert found["metrics"]["test.perplexity"]["p_value"] is None
    assert "1 rows of test overlap the second run's training data." in found["warnings"]
    assert "The vocabularies or the cleaning differ" in found["warnings"][-1]


def test_scores_on_other_rows_or_by_other_rules_are_not_tested(translators):
    space, first, _ = translators
    space.write("other.tsv", "Zebras.\tZèbres.\n")
    rows = 'data.test=[{name="news (2024) é", path="other.tsv"}]'
    brief = "train.steps=2", "train.workers=1", "decode.beam=1"
    other = space.run(rows, 'languages=["en", "zh"]', *brief, until="evaluate")
    found = compared(space, first, other)
    assert "news (2024) é has other rows" in " ".join(found["warnings"])
    assert "The BLEU signatures differ" in " ".join(found["warnings"])
    names = "valid.bleu", "news (2024) é.chrf", "valid.chrf"
    p_values = [found["metrics"][name]["p_value"] for name in names]
    assert p_values == [None, None, pytest.approx(0, abs=0.001)]


def test_what_is_no_finished_run_is_refused(counted):
    for run, expected in ("0" * 32, "MLflow has no run"), ("job.toml", "is not a run"):
        outcome = counted[0].command("report", run, "-o", counted[0].folder / "x.html")
        assert (outcome.status, expected in outcome.err) == (2, True)
    outcome = counted[0].command("report", counted[1]["run_id"], "-o", counted[0].job_file)
    assert (outcome.status, "not an HTML file" in outcome.err) == (2, True)


def test_the_lineages_job_makes_the_same_weights_elsewhere_and_only_from_the_same_bytes(
    counted, space
):
    origin = counted[0]
    found = seqmill.lineage("models:/<i>lm/2", store=origin.store)
    files = [file for source in found["sources"] for file in source["files"]]
    assert len(files) == 5
    for each in files:
        assert hashlib.sha256(Path(each["file"]).read_bytes()).hexdigest() == each["sha256"]
    assert found["settings"]["filter.drop_overlap"] is False
    assert origin.command("lineage", "models:/<i>lm/2", "-o", space.job_file).status == 0
    weights = Path(space.run(until=None)["model"]["path"], "weights.safetensors").read_bytes()
    assert hashlib.sha256(weights).hexdigest() == found["weights_sha256"]
    space.write("job.toml", seqmill.lineage("models:/<i>lm/1", store=origin.store)["job"])
    assert "live.txt" in space.refusal()


def test_models_are_found_by_a_file_that_went_into_them_or_into_an_ancestor(counted):
    space = counted[0]
    space.write("other.txt", "\n".join(LINES[130:150]))
    space.job(
        "other.txt",
        name="child",
        task="lm",
        languages=["en"],
        clean={},
        tokenizer={"from": "models:/<i>lm/1"},
    )
    space.run(until=None)

    def users(file):
        return [each["uri"] for each in seqmill.list_models(trained_on=file, store=space.store)]

    first, second, child = "models:/<i>lm/1", "models:/<i>lm/2", "models:/child/1"
    assert users(space.write("renamed", "Bygone words\n")) == [first, child]
    assert (
        users(space.folder / "live.txt") == users(space.folder / "parts") == [first, second, child]
    )
    assert users(space.write("moved/deep/copy", "Bygone words\n").parents[1]) == [first, child]
    assert (users("new <b>.txt"), users(space.folder / "test.txt")) == ([second], [])
    assert "train of its tokenizer" in space.command("models", "--trained-on", "old.txt").out
    assert space.command("models", "--trained-on", "misspelt.txt").status == 2


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


CONTRAST = """() => {
  const light = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const paper = light(getComputedStyle(document.body).backgroundColor);
  const ratios = [...document.body.querySelectorAll("*")].map((each) =>
    light(getComputedStyle(each)[each.tagName == "text" ? "fill" : "color"]) / paper);
  return [paper > 0.5, Math.min(...ratios.map((each) => Math.max(each, 1 / each)))];
}"""


def opened(browser, file):
    """Check what holds for every page, and return its text."""
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    page.eval_on_selector_all("details", "all => all.forEach((each) => (each.open = true))")
    for scheme, width in ("light", 1200), ("dark", 360):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        is_light, contrast = page.evaluate(CONTRAST)
        assert (is_light, contrast > 4.5) == (scheme == "light", True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert (requests, page.locator("script, img, i").count()) == ([file.as_uri()], 0)
    return page


def test_a_translators_page_has_every_part_and_is_in_mlflow(translators, browser):
    space, result, _ = translators
    seqmill.report(result["run_id"], file := space.folder / "report.html", store=space.store)
    logged = space.mlflow().download_artifacts(result["run_id"], "report.html")
    assert Path(logged).read_text() == file.read_text()
    page = opened(browser, file)
    headings = ["Scores", "Learning", "Data", "Outputs", "Attention", "Time", "Settings"]
    assert (
        page.locator("h2").all_inner_texts() == ["Diagnosis"] * ("diagnosis" in result) + headings
    )
    assert f"{result['rows']['kept']:,}" in page.locator("#funnel tr").last.inner_text()
    text, scores = page.inner_text("body"), result["metrics"]
    for part in (f"{scores['valid.bleu']:.2f}", "Zipf", "by length", "Valid BLEU", "as duplicate"):
        assert part in text
    assert page.locator(".map td").count() > 20


def test_corpus_text_stays_text_in_reports_and_comparisons(translators, counted, browser):
    space, first, second = counted
    file = space.folder / "page.html"
    assert space.command("report", second["run_id"], "-o", file).status == 0
    text = opened(browser, file).inner_text("body")
    assert (text.startswith("<i>lm"), text.count(MARKUP) > 1, "new <b>.txt" in text) == (True,) * 3
    seqmill.compare(first["run_id"], second["run_id"], output=file, store=space.store)
    assert "<script>alert(1)</script><img" in opened(browser, file).inner_text("body")
    seqmill.compare("models:/test/1", "models:/test/2", output=file, store=translators[0].store)
    assert "Lost most" in opened(browser, file).inner_text("body")
