"""Sources on a real S3 server, read by someone who has no credentials."""

import gzip
import io
import json
import os
import shutil
import zipfile
from contextlib import closing

import boto3
import pytest

from seqcore.base.errors import InputError
from seqmill.store import s3
from stack import Stack
from workspace import Workspace

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS"),
]

EVERYONE_READS = {
    "Effect": "Allow",
    "Principal": "*",
    "Action": ["s3:GetObject", "s3:ListBucket"],
    "Resource": ["arn:aws:s3:::seqmill", "arn:aws:s3:::seqmill/*"],
}


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("s3"), parts=["s3"]) as stack:
        variables = stack.environment
        keys = variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"]
        session = boto3.Session(*keys, region_name=variables["AWS_DEFAULT_REGION"])
        with closing(session.client("s3", endpoint_url=variables["AWS_ENDPOINT_URL"])) as owner:
            policy = {"Version": "2012-10-17", "Statement": [EVERYONE_READS]}
            owner.put_bucket_policy(Bucket="seqmill", Policy=json.dumps(policy))
            with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
                archive.writestr("a.csv", "fr,en\ndeux,two\n")
            files = {name: name.encode() for name in ("a.en", "a.fr", "x/b.en", "x/c.fr")}
            for name, content in (files | {"a.zip": packed.getvalue()}).items():
                owner.put_object(Bucket="seqmill", Key=name, Body=content)
            body = gzip.compress(b"one\tun\n")
            owner.put_object(Bucket="seqmill", Key="a.tsv", Body=body, ContentEncoding="gzip")
            owner.put_object(Bucket="mlflow", Key="private.tsv", Body=b"one\tun\n")
        yield variables["AWS_ENDPOINT_URL"]


@pytest.fixture
def read(endpoint, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setattr(s3, "_is_known_to_answer", False)
    space, data = Workspace(tmp_path), {"root": "s3://seqmill"}
    return lambda *sources: [row[2:] for row in space.job(*sources, data=data).read()]


def test_a_public_bucket_is_read_and_a_private_one_asks_for_credentials(read):
    rows = read("a.tsv", "a.zip", ["*.en", "?.fr"])
    assert rows == [("one", "un"), ("two", "deux"), ("a.en", "a.fr")]
    with pytest.raises(InputError, match=r"private\.tsv is refused.*AWS_ACCESS_KEY_ID"):
        read("s3://mlflow/private.tsv")


def test_an_object_with_no_partner_is_refused_by_name(read):
    with pytest.raises(InputError, match=r"partner for s3://seqmill/x/b\.en, s3://seqmill/x/c\.fr"):
        read(["**/*.en", "**/*.fr"])
