"""What the cluster's head runs for a submitted job: the order in its working folder."""

import sys

from seqmill.cli.main import guarded


def _carry_out() -> int | None:
    from seqcore.base.errors import InputError

    try:
        from seqmill.cli.submitted import carry_out

        return carry_out()
    except ModuleNotFoundError as error:
        raise InputError(
            f"The cluster's head lacks {error.name}. A job brings seqmill, but not its libraries: "
            "install them on every node, as infra/Dockerfile does."
        ) from None


if __name__ == "__main__":
    sys.exit(guarded(_carry_out))
