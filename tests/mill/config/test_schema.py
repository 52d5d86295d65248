"""The JSON Schema and the reference in docs/job-file.md, which share their descriptions."""

import json
import re
import tomllib
from pathlib import Path

from jsonschema import Draft202012Validator

from seqmill.cli.main import main
from seqmill.config.schema import job_schema, key_descriptions

ROOT = Path(__file__).parents[3]


def test_the_schema_is_current_takes_every_recipe_and_finds_slips(capsys):
    main(["schema"])
    schema = json.loads(capsys.readouterr().out)
    assert schema == json.loads((ROOT / "docs/job.schema.json").read_bytes())
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    for recipe in ROOT.glob("jobs/*.toml"):
        validator.validate(job := tomllib.loads(recipe.read_text()))
    for slip in {"trian": {}}, {"train": {"steps": "5"}}, {"tokenizer": {"kind": "bep"}}:
        assert not validator.is_valid(job | slip)


def reference():
    """Return the text of docs/job-file.md for each key and table."""
    texts = {}
    for section in re.split(r"(?m)^#+ ", (ROOT / "docs/job-file.md").read_text()):
        prefix = "SOURCE." if section.startswith("Sources") else ""
        for key, text in re.findall(r"(?m)^\| `([\w.]+)` \|.*?\| (.*) \|$", section):
            texts[prefix + key] = text
        if table := re.search(r"`\[(\w+)\]`: (.*?\.)\s", " ".join(section.split())):
            texts[table[1]] = table[2]
    return texts


def test_the_reference_has_the_description_of_each_key_and_no_other():
    assert reference() == key_descriptions()


def test_the_schema_describes_every_key_in_the_words_of_the_reference():
    schema = job_schema()
    tables = [schema, *schema["$defs"].values()]
    described = {key["description"] for table in tables for key in table["properties"].values()}
    without_links = {re.sub(r"\[([^][]*)\]\(.*?\)", r"\1", text) for text in reference().values()}
    assert described == without_links
    assert schema["$defs"]["DecodeTable"]["properties"]["beam"]["description"].startswith(
        "The beam width"
    )
