"""The schema for editors, and completion for shells."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from seqmill.cli.main import main

ROOT = Path(__file__).parents[2]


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


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("tra", "translate"),
        ("run --unt", "--until"),
        ("export m --to ct", "ctranslate2"),
        ("run job.t", "job.toml"),
        ("evaluate --hyp jo", "job.toml"),
        ("show a fun", "funnel"),
    ],
)
def test_bash_completes(capsys, tmp_path, typed, expected):
    (tmp_path / "job.toml").touch()
    main(["completion", "bash"])
    words = ["seqmill", *typed.split()]
    script = f"""{capsys.readouterr().out}
COMP_WORDS=({" ".join(words)}) COMP_CWORD={len(words) - 1}
$(complete -p seqmill | sed -E 's/.*-F ([^ ]+).*/\\1/')
echo "${{COMPREPLY[@]}}"
"""
    assert subprocess.check_output(["bash", "-c", script], text=True, cwd=tmp_path).split() == [
        expected
    ]
