import gzip
import zipfile

import pytest

import formats as f
from file_server import serving
from formats import PAIRS
from seqcore.base.errors import InputError
from workspace import Workspace

TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
BESIDE = ["in/", "__MACOSX/in/._a", "README", "in/LICENSE.txt", "_about.txt", ".DS_Store"]
MEMBERS = {
    "fra.txt": TSV,
    "a.tsv.gz": gzip.compress(TSV.encode()),
    "a.CSV": f.csv_text([("fr", "en"), *(pair[::-1] for pair in PAIRS)]),
    "a.tmx": f.tmx(f.escaped(PAIRS)),
    "a.parquet": f.parquet(PAIRS),
    "a.xlsx": f.workbook(Text=[("en", "fr"), *PAIRS]),
}


def zipped(members):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in (dict.fromkeys(BESIDE, "") | members).items():
                archive.writestr(name, content)

    return f.saved(write)


def texts(space, *sources):
    return [row[2:] for row in space.job(*sources).read()]


@pytest.mark.parametrize("name", MEMBERS)
def test_a_zip_with_one_member_is_read_by_that_members_format(tmp_path, name):
    (space := Workspace(tmp_path)).write("a.zip", zipped({f"in/{name}": MEMBERS[name]}))
    assert texts(space, "a.zip") == PAIRS


def test_each_side_may_have_a_zip_of_its_own(tmp_path):
    space = Workspace(tmp_path)
    for language, side in zip(("en", "fr"), zip(*PAIRS, strict=True), strict=True):
        space.write(f"{language}.zip", zipped({"text": "\n".join(side)}))
    assert texts(space, ["en.zip", "fr.zip"]) == PAIRS


def test_of_two_members_neither_is_taken_in_silence(tmp_path):
    (space := Workspace(tmp_path)).write("a.zip", zipped({"a.tsv": TSV, "license_terms.tsv": TSV}))
    with pytest.raises(InputError, match=r"a\.tsv, license_terms\.tsv.*`member`"):
        texts(space, "a.zip")


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_remote_zip_is_looked_into_once(tmp_path, has_ranges):
    space = Workspace(tmp_path)
    with serving() as server:
        server.files = {"/a.zip?v=1": zipped({"a.tmx": MEMBERS["a.tmx"]}), "/b.zip": f.opus(PAIRS)}
        server.has_ranges, urls = has_ranges, [server.url + name for name in server.files]
        assert texts(space, *urls) == PAIRS * 2
        server.bytes_sent = 0
        assert (texts(space, *urls), server.bytes_sent) == (PAIRS * 2, 0)
