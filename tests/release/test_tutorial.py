"""The tutorial's commands run as written, in one shell, and print what its text says."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from real_weights import T5, cached

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
MARK = "=== block ==="


def follow(folder):
    """Return what each section's blocks print. The first section installs, which tests cannot."""
    sections = [each.partition("\n") for each in TUTORIAL.split("\n## ")[2:]]
    blocks = [
        (title, x) for title, _, text in sections for x in re.findall(r"(?s)```sh\n(.*?)```", text)
    ]
    script = "".join(f"{block}echo {MARK}\n" for _, block in blocks)
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(done.stdout)
    assert done.returncode == 0
    printed = {}
    for (title, _), text in zip(blocks, done.stdout.split(MARK), strict=False):
        printed.setdefault(title, []).append(text)
    return printed


def valid_bleu(summary):
    return float(re.search(r"(?m)^valid +\S+ +\S+ +(\S+)", summary)[1])


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    cached(T5)
    printed = follow(tmp_path)
    everything = "".join(text for texts in printed.values() for text in texts)
    assert not re.search("(?i)warning|cluster|traceback", everything)
    assert "Steuersatz" not in printed["The files"][1]
    assert "Ce produit" in printed["Clean"][0]
    head, *rows = (line.split() for line in printed["Score"][1].splitlines() if "  " in line)
    assert 330 < int(rows[-1][head.index("score")]) < 410

    short, longer = printed["Fine-tune"]
    assert 40 < valid_bleu(short) < 60
    assert "Diagnosis: The model was still improving" in short
    assert "train.steps was 40, is 120" in longer
    assert valid_bleu(longer) > 90
    assert "Diagnosis" not in longer

    [compared] = printed["Compare"]
    assert re.findall(r"(?m)^(\w+\.\w+)  ", compared) == ["train.steps"]
    assert re.search(r"(?m)^test +BLEU .* better$", compared)
    assert "Training on" not in printed["Gate"][0]
    assert re.search(r"models:/bikes-en-de/2 +champion", printed["Gate"][0])
    assert "Steuersatz" in printed["Export"][0]
    assert "Motor" not in printed["Export"][0]

    rerun, shipped = printed["Next week"]
    assert re.search(r"(?m)^clean .* week-2.tmx is new$", rerun)
    assert re.findall(r"(?m)^(google-t5/t5-small|version 2) +test ", rerun) == [T5, "version 2"]
    assert "Diagnosis" not in rerun
    assert re.search(r"models:/bikes-en-de/3 +champion", shipped)
    assert re.search("Steuersatz.*Motor", shipped)
    assert "translate en to de" in printed["Your own files"][0]
