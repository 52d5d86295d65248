"""The entry point of a submitted job. It imports little, so it can report a missing library."""

import sys

from seqmill.cli.main import guarded


def _main() -> int | None:
    from seqcore.base.errors import InputError

    try:
        from seqmill.cli.submitted import run_submission

        return run_submission()
    except ModuleNotFoundError as error:
        raise InputError(
            f"The cluster's head lacks {error.name}. A job brings seqmill, but not its libraries: "
            "install them on every node, as infra/Dockerfile does."
        ) from None


if __name__ == "__main__":
    sys.exit(guarded(_main))
