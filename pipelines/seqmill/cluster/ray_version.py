"""Checking that a machine or cluster runs the release of Ray that seqmill supports."""

import subprocess
from contextlib import suppress

from seqcore.base.errors import InputError
from seqmill.base.addresses import is_web
from seqmill.cluster import ray_internals

# ray_internals.py is written for this release, and pyproject.toml allows no other.
SUPPORTED = "2.61"
_TIMEOUT_SECONDS = 20


class RayVersionError(InputError):
    pass


def require_supported(version: str, subject: str) -> None:
    if version.split(".")[:2] != SUPPORTED.split("."):
        raise RayVersionError(
            f"{subject} has Ray {version}, and seqmill needs Ray {SUPPORTED}. Run `pip install "
            f"'ray[default,train,tune]=={SUPPORTED}.*'` on every node, and start Ray again."
        )


def _version_without_token(address: str) -> str:
    if not is_web(address):
        return ray_internals.head_version_without_token(address, _TIMEOUT_SECONDS)
    import requests

    return str(
        requests.get(f"{address}/api/version", timeout=_TIMEOUT_SECONDS).json()["ray_version"]
    )


def refuse_if_older_than_tokens(address: str) -> None:
    """Raise if the cluster's Ray is too old for tokens, which Ray reports as a wrong token.

    A cluster that does require a token refuses to give its version, and then nothing is raised.
    """
    with suppress(OSError, ValueError, LookupError, subprocess.SubprocessError):
        require_supported(_version_without_token(address), f"The cluster at {address}")
