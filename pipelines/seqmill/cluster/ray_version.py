"""Which release of Ray a cluster must run."""

import os
import subprocess
import sys
from contextlib import suppress

from seqcore.base.errors import InputError

# This package uses private parts of Ray, so pyproject.toml allows only this release too.
SUPPORTED = "2.61"
_SECONDS = 20
_ASK_HEAD = """
import sys, ray
from ray._common.usage.usage_lib import get_cluster_metadata
from ray._private.services import canonicalize_bootstrap_address

head = ray._raylet.GcsClient(address=canonicalize_bootstrap_address(sys.argv[1]))
print(get_cluster_metadata(head)["ray_version"])
"""


class RayVersionError(InputError):
    pass


def require_supported(version: str, whose: str) -> None:
    if version.split(".")[:2] != SUPPORTED.split("."):
        raise RayVersionError(
            f"{whose} has Ray {version}, and seqmill needs Ray {SUPPORTED}. Run `pip install "
            f"'ray[default,train,tune]=={SUPPORTED}.*'` on every node, and start Ray again."
        )


def _version_without_token(address: str) -> str:
    if address.startswith(("http://", "https://")):
        import requests

        return str(requests.get(f"{address}/api/version", timeout=_SECONDS).json()["ray_version"])
    return subprocess.run(  # Ray reads its mode once in each process.
        [sys.executable, "-c", _ASK_HEAD, address],
        env=os.environ | {"RAY_AUTH_MODE": "disabled"},
        capture_output=True,
        check=True,
        text=True,
        timeout=_SECONDS,
    ).stdout.split()[-1]


def refuse_if_older_than_tokens(address: str) -> None:
    """Ray's client blames the token when a cluster is too old to know of tokens.

    A cluster that does want a token tells nothing here, and the caller reports that.
    """
    with suppress(OSError, ValueError, LookupError, subprocess.SubprocessError):
        require_supported(_version_without_token(address), f"The cluster at {address}")
