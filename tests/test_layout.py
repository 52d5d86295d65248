"""The rules of the layout that import-linter does not check."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TESTS_OF = {"pipelines/seqmill": "tests/mill", "seqcore": "tests/core"}


def folders_with(pattern, top):
    return {file.parent.relative_to(ROOT / top) for file in (ROOT / top).rglob(pattern)}


@pytest.mark.parametrize("package", TESTS_OF)
def test_a_package_has_at_most_five_loose_modules(package):
    assert 0 < len(list((ROOT / package).glob("*.py"))) <= 5


@pytest.mark.parametrize("package", TESTS_OF)
def test_each_top_folder_of_tests_mirrors_one_of_the_source(package):
    tested = {each.parts[:1] for each in folders_with("test_*.py", TESTS_OF[package])}
    assert tested - {()} == {each.parts[:1] for each in folders_with("*.py", package)} - {()}


def test_the_architecture_page_draws_every_folder():
    tree = (ROOT / "docs/architecture.md").read_text().split("```")[1]
    drawn, parents = set(), []
    for indent, name in re.findall(r"(?m)^( *)(\S+)/ ", tree):
        parents[len(indent) // 2 :] = [name]
        drawn.add(Path(*parents))
    assert drawn == {top / each for top in TESTS_OF for each in folders_with("*.py", top)}


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for package in TESTS_OF
        for file in (ROOT / package).rglob("*.py")
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []
