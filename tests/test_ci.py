import os
import subprocess
import sys

import pytest

SKIPPING = {
    "test_marked.py": "@pytest.mark.skipif(True, reason='needs SeaweedFS')\ndef test(): pass",
    "test_inside.py": "def test(): pytest.skip('needs chromium')",
    "test_module.py": "pytest.importorskip('a_module_that_is_not_there')",
    "test_corpora.py": "def test(): pytest.skip('needs real corpora')",
    "test_processor.py": "def test(): pytest.skip('needs an x86 processor')",
}


@pytest.mark.parametrize(
    ("corpora", "summary"),
    [({}, "1 failed, 2 skipped, 2 errors"), ({"SEQMILL_TEST_DATA": "."}, "2 failed, 1 skipped")],
)
def test_under_ci_only_the_processor_or_absent_corpora_excuse_a_test(
    request, tmp_path, corpora, summary
):
    for name, text in SKIPPING.items():
        (tmp_path / name).write_text(f"import pytest\n{text}")
    support = request.config.rootpath / "tests/support"
    environment = {"PATH": os.environ["PATH"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no_skips", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env=environment | corpora | {"PYTHONPATH": str(support)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, summary in done.stdout) == (1, True), done.stdout
