"""A source's address may hold a secret under any name, so no value of its query is kept."""

import json
import logging
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqmill
from file_server import serving
from seqcore.base.errors import InputError
from seqmill.base.credentials import redact, shown_url
from seqmill.config.job_file import load_job
from seqmill.sources.chunks import scan_sources
from seqmill.store import open_store, read_blob
from seqmill.store.journal import open_journal
from seqmill.workflows.submit.submission import pack_job, unpack_job
from workspace import Workspace, numbered_pairs

SECRET = "hunter2"


def leaks(folder):
    files = (each for each in folder.rglob("*") if each.is_file())
    return [each for each in files if SECRET.encode() in each.read_bytes()]


@pytest.fixture
def server():
    """Its two files differ only in their queries, and have one ETag."""
    with serving() as server:
        server.headers = {"ETag": '"same"'}
        server.paths = [f"a.tsv?jwt={SECRET}&part={SECRET}{part}" for part in (1, 2)]
        for path, start in zip(server.paths, (0, 100), strict=True):
            server.files[f"/{path}"] = numbered_pairs(20, start).encode()
        server.urls = [f"{server.url}/{path}" for path in server.paths]
        yield server


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("?jwt=hunter2&session=hunter2", "?jwt=***&session=***"),
        ("?hunter2", "?***"),
        ("?hunter2==&v=1", "?***&v=***"),
        ("#hunter2", "#***"),
        ("?a=1;hunter2=hunter2#hunter2=1", "?a=***#***"),
        ("?next=https://me:hunter2@host/?hunter2", "?next=***"),
    ],
)
def test_only_the_names_in_a_query_stay(query, shown):
    assert shown_url(f"https://host/a{query}").partition("~")[0] == f"https://host/a{shown}"
    assert redact(f"No https://host/a{query} here") == f"No https://host/a{shown} here"


@given(st.text(min_size=1), st.text(min_size=1))
def test_two_values_give_two_names_that_survive_in_a_message(one, other):
    names = [shown_url(f"https://host/a?v={quote(each)}") for each in (one, other)]
    assert (names[0] == names[1]) == (one == other)
    assert shown_url(names[0]) == names[0]
    assert redact(message := f"{names[0]}/a.tsv:12: why") == message
    assert SECRET not in shown_url(f"https://host/a?v={one.replace('&', '')} {SECRET}")


def test_a_whole_job_keeps_its_two_sources_apart_and_their_secret_nowhere(space, server):
    data = {"root": server.url.replace("://", f"://me:{SECRET}@"), "holdout": 2}
    sources = server.paths[0], f"{server.urls[1]}#{SECRET}"
    space.job(*sources, data=data, task="lm", languages=["en"], model={"kind": "ngram"})
    commands = [
        ("run", space.job_file, "--verbose"),
        ("show", space.job_file, "funnel", "--json"),
        ("show", space.job_file, "line", f"{sources[1]}:1", "--json"),
        ("lineage", "models:/test/1", "--json"),
        ("models", "--trained-on", sources[1], "--json"),
        ("models", "--trained-on", f"{server.url}/a.tsv", "--json"),
    ]
    outcomes = [space.command(*each) for each in commands]
    assert [each.status for each in outcomes] == [0] * len(commands), outcomes
    assert SECRET not in str(outcomes)
    assert leaks(space.store) == []
    funnel, line, lineage, *models = (
        [json.loads(each) for each in outcome.out.splitlines()] for outcome in outcomes[1:]
    )
    names = [source["files"][0]["file"] for source in lineage[0]["sources"]]
    assert len(set(names)) == len({each["source"] for each in funnel}) == 2
    assert [(each["file"], "100" in each["text"][0]) for each in line] == [(names[1], True)]
    assert [use["file"] for use in models[0][0]["uses"]] == names[1:]
    assert len(space.mlflow().get_run(lineage[0]["run_id"]).inputs.dataset_inputs) == 2
    with pytest.raises(InputError, match=r"part=\*\*\*~\w+ is no file here"):
        seqmill.list_models(trained_on=f"{server.url}/a.tsv?part={SECRET}3", store=space.store)

    assert lineage[0]["job"].startswith("# Before you run this job, put the whole address back")
    space.job_file.write_text(lineage[0]["job"])
    assert "Put the whole address back in the source's `path`" in space.refusal()


def test_equal_etags_do_not_make_one_file_stand_for_the_other(tmp_path, server):
    first_rows = [Workspace(tmp_path).job(url).read()[0][2] for url in server.urls]
    assert first_rows == ["word0 number 0", "word2 number 100"]


def test_the_client_reads_such_addresses_for_a_submitted_job(tmp_path, server):
    space = Workspace(tmp_path).job(*server.paths, data={"root": server.url})
    with open_journal(store := open_store(space.store), "test", is_upload=True) as journal:
        packed = pack_job(load_job(space.job_file), journal, has_local_files=False)
    assert SECRET not in json.dumps(packed) + read_blob(store.blob(packed["uploads"])).decode()
    server.files.clear()
    job = unpack_job(packed, store)
    one, other = scan_sources(job.data, job.sides, store, None)
    assert (one.label != other.label, one.chunks[0].raw_chunks != other.chunks[0].raw_chunks) == (
        True,
        True,
    )
    assert [str(each.files[0][0]) for each in (one, other)] == list(map(shown_url, server.urls))


@pytest.mark.parametrize(
    "address", ["http://127.0.0.1:1/a?{0}", "{1}/gone?x={0} {0}", "ftp://host/a?{0}", "http://?{0}"]
)
def test_neither_an_error_nor_a_librarys_log_shows_the_secret(tmp_path, server, caplog, address):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(InputError) as refusal:
        Workspace(tmp_path).job(address.format(SECRET, server.url)).read()
    assert SECRET not in f"{refusal.value} {caplog.text}"
