"""Completion for shells."""

import subprocess

import pytest

from seqmill.cli.main import main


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
