"""Downloads a model from the Hugging Face Hub: one commit, and only the files that are read."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from seqcore.base.errors import InputError
from seqmill.base.credentials import redact

CheckConfig = Callable[[Path], None]  # Gets a folder that has config.json, and no weights yet.


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    from huggingface_hub.errors import (
        GatedRepoError,
        RemoteEntryNotFoundError,
        RevisionNotFoundError,
    )

    try:
        yield
    except GatedRepoError as error:
        raise InputError(
            f"The model {name} is gated. Accept its terms on its page at Hugging Face, and then "
            "run `hf auth login` or set HF_TOKEN."
        ) from error
    except RevisionNotFoundError as error:
        raise InputError(
            f"The model {name} has no such revision. Name a branch or commit."
        ) from error
    except RemoteEntryNotFoundError as error:
        raise InputError(
            f"The model {name} is not of the kind that is needed here: it lacks a file "
            f"({PurePosixPath(error.response.url.path).name}). Name another."
        ) from error
    except Exception as error:  # The Hub's errors and its HTTP library's share no base class.
        cause = redact(str(error.__cause__ or error).strip().partition("\n")[0])
        raise InputError(
            f"There is no folder {name}, and Hugging Face did not give a model of that name "
            f"({cause}). Check the name. For a private or gated model, set HF_TOKEN."
        ) from error


@dataclass(frozen=True)
class _Commit:
    """One commit of a repository, whose files are downloaded into `folder`."""

    name: str
    folder: Path

    @classmethod
    def of(cls, address: str, first_file: str) -> "_Commit":
        from huggingface_hub import hf_hub_download

        name, _, revision = address.partition("@")
        with _explaining(address):
            file = hf_hub_download(name, first_file, revision=revision or None)
        return cls(name, Path(file).parent)

    def file_names(self, weight_files: Collection[str]) -> list[str]:
        """Without the Hub, a model whose weights are in the cache still opens."""
        from huggingface_hub import model_info

        names = [x.relative_to(self.folder).as_posix() for x in self.folder.rglob("*")]
        is_cached = not set(names).isdisjoint(weight_files)
        with suppress(InputError) if is_cached else nullcontext(), _explaining(self.name):
            listed = model_info(self.name, revision=self.folder.name).siblings
            names = [each.rfilename for each in listed or ()]
        return names

    def fetch(self, *names: str) -> None:
        from huggingface_hub import hf_hub_download

        for each in names:  # Not every mirror can list a repository as `snapshot_download` does.
            with _explaining(self.name):
                hf_hub_download(self.name, each, revision=self.folder.name)


def download_model(address: str, check: CheckConfig) -> tuple[Path, dict[str, str]]:
    """Return the folder of OWNER/NAME or OWNER/NAME@REVISION in the cache, its name and commit."""
    commit = _Commit.of(address, "config.json")
    from seqcore.backends.transformers import checkpoint_files as files  # Slow to import.

    check(folder := commit.folder)
    entry = files.weights_entry(names := commit.file_names(files.WEIGHT_FILES))
    commit.fetch(*files.settings_files(names), *({files.CARD_FILE} & set(names)), entry)
    commit.fetch(*files.weight_files(folder / entry))
    return folder, {"name": commit.name, "commit": folder.name}


def download_files(
    address: str, first_file: str, choose: Callable[[Collection[str], Path], Sequence[str]]
) -> tuple[Path, str]:
    """Download one file, and then those that `choose` picks from all names and that file's folder.

    Return the folder, and the address with its commit.
    """
    commit = _Commit.of(address, first_file)
    names = commit.file_names(["model.safetensors", "pytorch_model.bin"])
    commit.fetch(*choose(names, commit.folder))
    return commit.folder, f"{commit.name}@{commit.folder.name}"
