"""Downloads a model from the Hugging Face Hub: one commit, and only the files that are read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from seqcore.base.errors import InputError
from seqmill.base.credentials import redact

CheckConfig = Callable[[Path], None]  # Gets a folder that has config.json, and no weights yet.


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError

    try:
        yield
    except InputError:
        raise
    except GatedRepoError as error:
        raise InputError(
            f"The model {name} is gated. Accept its terms on its page at Hugging Face, and then "
            "run `hf auth login` or set HF_TOKEN."
        ) from error
    except RevisionNotFoundError as error:
        raise InputError(
            f"The model {name} has no such revision. Name a branch or commit."
        ) from error
    except Exception as error:  # The Hub's errors and its HTTP library's share no base class.
        cause = redact(str(error.__cause__ or error).strip().partition("\n")[0])
        raise InputError(
            f"There is no folder {name}, and Hugging Face did not give a model of that name "
            f"({cause}). Check the name. For a private or gated model, set HF_TOKEN."
        ) from error


def download_model(address: str, check: CheckConfig) -> tuple[Path, dict[str, str]]:
    """Return the folder of OWNER/NAME or OWNER/NAME@REVISION in the cache, its name and commit."""
    from huggingface_hub import hf_hub_download, model_info

    name, _, revision = address.partition("@")
    with _explaining(address):
        folder = Path(hf_hub_download(name, "config.json", revision=revision or None)).parent
    from seqcore.backends.transformers import checkpoint_files as files  # Slow to import.

    check(folder)
    commit, names = folder.name, [each.name for each in folder.iterdir()]
    # Without the Hub, a model whose weights are in the cache still opens.
    is_cached = not set(names).isdisjoint(files.WEIGHT_FILES)
    with suppress(InputError) if is_cached else nullcontext(), _explaining(name):
        names = [each.rfilename for each in model_info(name, revision=commit).siblings or ()]

    def fetch(*wanted: str) -> None:
        for each in wanted:  # Not every mirror can list a repository as `snapshot_download` does.
            with _explaining(name):
                hf_hub_download(name, each, revision=commit)

    entry = files.weights_entry(names)
    fetch(*files.settings_files(names), *({files.CARD_FILE} & set(names)), entry)
    fetch(*files.weight_files(folder / entry))
    return folder, {"name": name, "commit": commit}
