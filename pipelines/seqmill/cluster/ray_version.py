"""Which release of Ray a cluster must run."""

from seqcore.errors import InputError

# This package uses private parts of Ray, so pyproject.toml allows only this release too.
SUPPORTED = "2.61"


class RayVersionError(InputError):
    pass


def require_supported(version: str, whose: str) -> None:
    if version.split(".")[:2] != SUPPORTED.split("."):
        raise RayVersionError(
            f"{whose} has Ray {version}, and seqmill needs Ray {SUPPORTED}. Run `pip install "
            f"'ray[default,train,tune]=={SUPPORTED}.*'` on every node, and start Ray again."
        )
