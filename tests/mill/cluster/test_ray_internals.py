"""Only cluster/ray_internals.py uses Ray's private parts, and no source file uses mocks."""

import ast
import re
from pathlib import Path

import pytest

import seqcore
import seqmill

INTERNALS = Path(seqmill.__file__).parent / "cluster" / "ray_internals.py"
SOURCES = [
    file for package in (seqcore, seqmill) for file in Path(package.__file__).parent.rglob("*.py")
]
UNSTABLE_MODULE = re.compile(r"ray(\.\w+)*\.(_\w+|experimental|autoscaler|dashboard|v2)\b")
PRIVATE_NAME = re.compile(r"_[a-z]")


def imported_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def uses_private_ray(source):
    tree = ast.parse(source)
    ray_imports = [name for name in imported_names(tree) if name.split(".")[0] == "ray"]
    if not ray_imports:
        return False
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    names = [node.attr for node in attributes if ast.unparse(node.value) != "self"]
    names += [node.arg or "" for node in ast.walk(tree) if isinstance(node, ast.keyword)]
    paths = [*ray_imports, *map(ast.unparse, attributes)]
    return any(map(UNSTABLE_MODULE.match, paths)) or any(map(PRIVATE_NAME.match, names))


def test_one_file_uses_private_parts_of_ray():
    texts = {file: file.read_text() for file in SOURCES}
    suspects = [file for file, text in texts.items() if re.search(r"\bray\b", text)]
    assert [file for file in suspects if uses_private_ray(texts[file])] == [INTERNALS]


@pytest.mark.parametrize(
    "source",
    [
        "from ray._private import node",
        "from ray.train.v2.api import config",
        "import ray; ray.experimental.get_object_locations([])",
        "import ray; ray.init(_temp_dir='a')",
        "import ray; self.client._server_ray_version",
    ],
)
def test_each_form_of_private_use_is_noticed(source):
    assert uses_private_ray(source)


def test_no_source_file_imports_unittest():
    pattern = re.compile(r"^\s*(from|import) unittest\b", re.MULTILINE)
    assert [file for file in SOURCES if pattern.search(file.read_text())] == []
