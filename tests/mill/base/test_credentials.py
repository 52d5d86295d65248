from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqmill.base.credentials import redact, without_credentials
from workspace import Workspace


@pytest.mark.parametrize(
    ("address", "plain"),
    [
        ("https://me:hunter2@host/a.tsv", "https://host/a.tsv"),
        ("https://hunter2@host:8443/a@b.tsv", "https://host:8443/a@b.tsv"),
        ("https://me@mail.org:hunter2@hunter2@host/a", "https://host/a"),
        ("s3://KEY:hunter2/hunter2+@bucket/a", "s3://bucket/a"),
        ("https://host/a?code=hunter2'hunter2#access_token=hunter2", "https://host/a"),
        ("https://me:hunter2#hunter2?@host/a", "https://host/a"),
        (
            "postgresql://db/runs?password=hunter2&sslmode=require",
            "postgresql://db/runs?sslmode=require",
        ),
        ("https://host/a?v=2&X-Amz-Signature=hunter2&access_token=hunter2", "https://host/a?v=2"),
    ],
)
def test_credentials_are_hidden_in_any_text_or_left_out(address, plain):
    shown = redact(f"{address} cannot be read: '{address}'.")
    assert "hunter2" not in shown
    assert (redact(shown), without_credentials(address)) == (shown, plain)


@pytest.mark.parametrize(
    "text",
    [
        "https://host:8080/a@b.tsv",
        "s3://bucket/year=202?/lang=de/part-?.tsv",
        "http://mlflow:5000/#/experiments/1/runs/2",
        "No file matches /data/part?.tsv. Is it there? No.",
        "s3://bucket/me@work/a:b",
        "models:/name@champion",
        "http://[::1]:5000/a@b",
    ],
)
def test_an_address_without_any_stays_as_it_is(text):
    assert redact(text) == without_credentials(text) == text


def test_a_password_in_a_whole_address_may_have_spaces_and_quotes():
    assert redact('postgresql://me:hunter2 "x@db/runs') == "postgresql://***@db/runs"


@given(st.text(min_size=1), st.text())
def test_any_escaped_user_and_password_are_hidden(user, password):
    address = f"https://{quote(user, safe='')}:{quote(password, safe='')}@host/a"
    assert redact(address) == "https://***@host/a"


def test_errors_do_not_show_them(tmp_path, monkeypatch):
    space = Workspace(tmp_path).job("http://me:hunter2@127.0.0.1:1/a.tsv?token=hunter2")
    errors = [space.refusal(), space.refusal("data.train=[{path='s3://KEY:hunter2@bucket/a'}]")]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://me:hunter2@127.0.0.1:1")
    errors.append(space.refusal(until=None))
    errors.append(space.command("jobs", "list", "--address", "http://me:hunter2@127.0.0.1:1").err)
    space.store = "s3://KEY:hunter2@bucket/store"
    errors.append(space.refusal())
    assert [("hunter2" in each, each.startswith("seqmill: ")) for each in errors] == [
        (False, True)
    ] * 5
