"""Downloads a model from the Hugging Face Hub: one commit, and only the files that are read."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from seqcore.base.errors import InputError
from seqmill.base.credentials import redact
from seqmill.base.progress import BYTES, ProgressBar, showing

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


def _download(name: str, file: str, revision: str | None) -> Path:
    """Fetch a file with seqmill's progress bar in place of the library's."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    bar = ProgressBar(f"download {file}", unit=BYTES)

    class Relay(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})
            bar.total = self.total
            bar.time_from(int(self.n))

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            bar.done = max(bar.done, int(self.n))  # The library may count one file in two bars.

    with showing(bar):
        return Path(hf_hub_download(name, file, revision=revision, tqdm_class=Relay))


@dataclass(frozen=True)
class _Commit:
    """One commit of a repository, whose files are downloaded into `folder`."""

    name: str
    folder: Path

    @classmethod
    def of(cls, address: str, first_file: str) -> "_Commit":
        name, _, revision = address.partition("@")
        with _explaining(address):
            file = _download(name, first_file, revision or None)
        return cls(name, file.parent)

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
        for each in names:  # Not every mirror can list a repository as `snapshot_download` does.
            with _explaining(self.name):
                _download(self.name, each, self.folder.name)


def download_model(address: str, check: CheckConfig) -> tuple[Path, dict[str, str]]:
    """Return the folder of OWNER/NAME or OWNER/NAME@REVISION in the cache, its name and commit."""
    commit = _Commit.of(address, "config.json")
    from seqcore.backends.transformers import checkpoint_files as files  # Slow to import.

    check(folder := commit.folder)
    entry = files.weights_entry(names := commit.file_names(files.WEIGHT_FILES))
    commit.fetch(*files.settings_files(names), *({files.CARD_FILE} & set(names)), entry)
    commit.fetch(*files.weight_files(folder / entry))
    return folder, {"name": commit.name, "commit": folder.name}


def download_settings(address: str) -> Path:
    """Return a model's folder in the cache, with its config and tokenizer but maybe no weights."""
    commit = _Commit.of(address, "config.json")
    from seqcore.backends.transformers import checkpoint_files as files  # Slow to import.

    commit.fetch(*files.settings_files(commit.file_names(files.WEIGHT_FILES)))
    return commit.folder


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
