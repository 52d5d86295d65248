"""Files that other tools wrote, with their translations taken out and filled in again."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import polib
import pytest

import coded_model
import seqmill
from seqmill.documents.formats import read_document
from seqmill.workflows.fill_document import fill_document

DATA = Path(os.environ.get("SEQMILL_TEST_DATA", "absent")).resolve() / "formats"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not DATA.is_dir(), reason="needs real corpora")]


@pytest.fixture(scope="module")
def fill(tmp_path_factory):
    """The model knows hardly a word of these files, so its drafts are as bad as they can be."""
    _, result = coded_model.train(tmp_path_factory.mktemp("model"), steps=100, dim=32)
    model = seqmill.load_model(result["model"]["path"])
    return lambda path: fill_document("a", read_document(str(path), "utf-8"), model, {"beam": 1})


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")
@pytest.mark.parametrize("name", ["mc.be.cp1251.po", "test_utf8.po", "python-tutorial.fr.po"])
def test_msgfmt_accepts_a_real_catalogue(fill, tmp_path, name):
    catalogue = polib.pofile(str(DATA / "po" / name))
    catalogue.metadata |= {"Language": "fr", "Content-Type": "text/plain; charset=UTF-8"}
    catalogue.encoding = "utf-8"
    for entry in catalogue:
        entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
    catalogue.save(path := str(tmp_path / "a.po"))
    Path(path).write_bytes(fill(path))
    subprocess.run(["msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "a.mo", path], check=True)
    filled = [each for each in polib.pofile(path) if not each.obsolete]
    assert [x.msgid for x in filled] == [x.msgid for x in catalogue if not x.obsolete]
    assert sum(each.fuzzy for each in filled) >= 0.99 * len(filled)


@pytest.mark.parametrize("name", ["validators.de", "sap-191.en-ja", "OpenXLIFF_Java_es", "ex.9.5"])
def test_a_real_xliff_file_gets_targets_with_the_elements_of_its_sources(fill, tmp_path, name):
    def without_targets(text):
        text = re.sub(r"(?s)\s*<target\b(?:[^>]*/>|.*?</target>)", "", text)
        return re.sub(r' (?:target-language|trgLang|state|subState|approved)="[^"]*"', "", text)

    def inline(element):
        return sorted((each.tag, sorted(each.attrib.items())) for each in element.iterfind(".//*"))

    bare = without_targets((DATA / f"xliff/{name}.xlf").read_bytes().decode())
    (path := tmp_path / "a.xlf").write_bytes(bare.encode())
    filled = fill(path)
    assert without_targets(filled.decode()) == bare
    units = ElementTree.fromstring(filled).findall(".//{*}target/..")
    assert len(units) >= 7
    for unit in units:
        source = (unit.findall("{*}seg-source") or unit.findall("{*}source"))[0]
        assert inline(unit.find("{*}target")) == inline(source)
