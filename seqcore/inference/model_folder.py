"""The model folder: settings, tokenizers and weights, self-contained and with no pickle."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from seqcore.base.checksums import verify_checksums, write_checksums
from seqcore.base.errors import InputError, SeqmillError, naming, require_format
from seqcore.counted.hmm.config import HmmConfig
from seqcore.counted.ngram.config import NgramModelConfig
from seqcore.decoding.config import DecodeConfig
from seqcore.inference.text_processor import LABELS_FILE, TextProcessor, labels_in
from seqcore.models.config import ModelConfig
from seqcore.models.families import FAMILIES, PUBLISHED
from seqcore.text.cleaning import CleanConfig
from seqcore.text.directions import Direction
from seqcore.text.glossary import Term
from seqcore.tokenizers.config import PublishedTokenizerConfig, TokenizerConfig
from seqcore.tokenizers.loading import load_tokenizers

# A folder is written in the oldest format that can hold it. A published tokenizer needs 2, several
# directions need 3, and any of the settings below needs 4.
FORMAT = 4
_SINCE_FORMAT_4 = (
    *("learns_codes", "borrows_vocabulary", "glossary"),
    *("clean.keep_no_break_spaces", "decode.keep_codes", "decode.protect"),
)
SETTINGS_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
PROVENANCE_FILE = "provenance.json"
_EXPORTED_WEIGHTS = "model.bin"
_NEEDED_FILES = (
    *(SETTINGS_FILE, WEIGHTS_FILE, PROVENANCE_FILE, LABELS_FILE, "tokenizer-*/[!.]*"),
    *(_EXPORTED_WEIGHTS, "config.json", "*vocabulary.json"),
)
UNKNOWN_LANGUAGE = "und"
PUBLISHED_ORIGIN = "published"  # In a provenance, the Hub's name, commit and licence of the model.
_TRUST_VARIABLE = "SEQMILL_TRUST"
_LOADING_ERRORS = (
    *(OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError),
    *(RuntimeError, SafetensorError),
)
_CONFIG_CLASSES: dict[str, Any] = {
    **dict.fromkeys(FAMILIES, ModelConfig),
    "ngram": NgramModelConfig,
    "hmm": HmmConfig,
}


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """The contents of model.json: all that a model needs besides its tokenizers and weights."""

    task: str
    languages: tuple[str, ...]
    clean: CleanConfig
    tokenizer: TokenizerConfig
    model: ModelConfig | NgramModelConfig | HmmConfig
    # Only a network has these.
    decode: DecodeConfig = field(default_factory=DecodeConfig)
    max_length: int = 0
    is_running_text: bool = False  # Training read the lines as one continuous text.
    # A translator's directions, the default first, if it has more than one.
    directions: tuple[Direction, ...] = ()
    # Only a translator has these.
    learns_codes: bool = False  # It is trained on slots, if its vocabulary has them.
    borrows_vocabulary: bool = False  # The tokens' counts are those of another model's corpus.
    glossary: tuple[Term, ...] = ()

    @property
    def all_directions(self) -> tuple[Direction, ...]:
        return self.directions or (self.languages,)

    @property
    def row_languages(self) -> tuple[str, ...]:
        """The language of each text of a row. For a translator, that is its default direction."""
        return self.all_directions[0]

    @property
    def keeps_codes(self) -> bool:
        if self.decode.keep_codes is not None:
            return self.decode.keep_codes
        return len(set(self.languages)) > 1 or UNKNOWN_LANGUAGE in self.languages

    @property
    def is_network(self) -> bool:
        return isinstance(self.model, ModelConfig)

    @property
    def is_published(self) -> bool:
        return self.model.kind == PUBLISHED

    @property
    def network(self) -> ModelConfig:
        assert isinstance(self.model, ModelConfig)
        return self.model

    @property
    def unused(self) -> tuple[str, ...]:
        """The fields that do not apply to this kind of model, and are not stored."""
        of_networks = () if self.is_network else ("decode", "max_length", "is_running_text")
        return of_networks if self.directions else (*of_networks, "directions")


def write_documents(folder: Path, settings: ModelSettings, provenance: Mapping[str, Any]) -> None:
    stored = {key: value for key, value in asdict(settings).items() if key not in settings.unused}
    is_published = isinstance(settings.tokenizer, PublishedTokenizerConfig)
    version = 3 if settings.directions else 2 if is_published else 1
    for table, _, key in (each.rpartition(".") for each in _SINCE_FORMAT_4):
        values = stored.get(table, {}) if table else stored
        if values.get(key) in (None, ()) or (values[key] is False and key != "keep_codes"):
            values.pop(key, None)
        else:
            version = 4
    documents = {SETTINGS_FILE: {"format": version, **stored}, PROVENANCE_FILE: provenance}
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document, indent=2) + "\n")


def write_folder(
    folder: Path,
    settings: ModelSettings,
    tokenizers: Sequence[Path],
    weights: Path,
    provenance: Mapping[str, Any],
    labels: Path | None = None,
    extras: Mapping[str, Path] | None = None,
    weights_sha256: str | None = None,
) -> None:
    """Write a model into an empty folder.

    `tokenizers` has one folder for each side, or one that the sides share. `extras` are further
    files, by their names in the folder. Loading the model does not read them.
    """
    write_documents(folder, settings, provenance)
    for side, tokenizer in enumerate(tokenizers):
        shutil.copytree(tokenizer, tokenizer_folder(folder, side))
    shutil.copyfile(weights, folder / WEIGHTS_FILE)
    if labels:
        shutil.copyfile(labels, folder / LABELS_FILE)
    for name, extra in (extras or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(extra, folder / name)
    write_checksums(folder, {WEIGHTS_FILE: weights_sha256})


def _with_tuples(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(each) if isinstance(each, list) else each for key, each in table.items()}


def read_settings(folder: Path) -> ModelSettings:
    """Return the settings. Every use of a folder starts here, so this also checks its files."""
    if not (folder / SETTINGS_FILE).is_file():
        cause = f"it has no {SETTINGS_FILE}" if folder.exists() else "it does not exist"
        raise InputError(
            f"{folder} is not a model folder: {cause}. "
            "Use the folder or the models:/ address that `seqmill run` printed."
        )
    text = (folder / SETTINGS_FILE).read_bytes()
    with suppress(ValueError, KeyError, TypeError):  # The checksums then report the damage.
        require_format(json.loads(text), FORMAT, folder)
    verify_checksums(folder, _NEEDED_FILES)
    document = json.loads(text)
    # A model stored without `split_at_joiners` was trained on words cut at U+200C and U+200D.
    clean = {"split_at_joiners": document["clean"]["letters_only"]} | document["clean"]
    is_moses = document["tokenizer"]["kind"] == "moses"
    tokenizer = {"split_at_joiners": is_moses} | document["tokenizer"]
    tokenizer_class = (
        PublishedTokenizerConfig if tokenizer["kind"] == PUBLISHED else TokenizerConfig
    )
    return ModelSettings(
        task=document["task"],
        languages=tuple(document["languages"]),
        clean=CleanConfig(**clean),
        tokenizer=tokenizer_class(**_with_tuples(tokenizer)),
        model=_CONFIG_CLASSES[document["model"]["kind"]](**_with_tuples(document["model"])),
        decode=DecodeConfig(**document.get("decode", {})),
        max_length=document.get("max_length", 0),
        is_running_text=document.get("is_running_text", False),
        directions=tuple(map(tuple, document.get("directions", ()))),
        learns_codes=document.get("learns_codes", False),
        borrows_vocabulary=_borrows_vocabulary(folder, document),
        glossary=tuple(Term(*each) for each in document.get("glossary", ())),
    )


def _borrows_vocabulary(folder: Path, document: Mapping[str, Any]) -> bool:
    """Before format 4, only its provenance shows that a translator took a parent's vocabulary."""
    if "borrows_vocabulary" in document:
        return bool(document["borrows_vocabulary"])
    if document["task"] != "translate" or document["tokenizer"]["kind"] == PUBLISHED:
        return False
    parent = read_provenance(folder).get("recipe", {}).get("parent") or {}
    return "gave_weights" in parent


def read_provenance(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / PROVENANCE_FILE).read_bytes()))


def published_origin(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """Return what is known of the published model that this is, or that it descends from."""
    while provenance and PUBLISHED_ORIGIN not in provenance:
        provenance = provenance.get("recipe", {}).get("parent") or {}
    return dict(provenance.get(PUBLISHED_ORIGIN, {}))


def is_transformers_folder(folder: Path) -> bool:
    has_config = any((folder / name).is_file() for name in ("config.json", "adapter_config.json"))
    return has_config and not (folder / SETTINGS_FILE).exists()


def is_exported(folder: Path) -> bool:
    """Say whether the weights are CTranslate2's."""
    return (folder / _EXPORTED_WEIGHTS).is_file()


def tokenizer_folder(folder: Path, side: int = 0) -> Path:
    """Return a side's tokenizer. A published model has only the first, with its config."""
    return folder / f"tokenizer-{side}"


def tokenizer_folders(folder: Path, settings: ModelSettings) -> list[Path]:
    sides = range(1 if settings.tokenizer.shared else len(settings.languages))
    return [tokenizer_folder(folder, side) for side in sides]


def read_processor(
    folder: Path, settings: ModelSettings, trusted: Sequence[str] = ()
) -> TextProcessor:
    """Load the tokenizers and labels. A tokenizer may call only functions that the user trusts."""
    config = settings.tokenizer
    if set(config.import_paths) - {*trusted, *os.environ.get(_TRUST_VARIABLE, "").split(",")}:
        raise InputError(
            "This model's tokenizer calls Python code. If you trust it, set "
            f"{_TRUST_VARIABLE}={','.join(config.import_paths)}"
        )
    folders = tokenizer_folders(folder, settings)
    tokenizers = load_tokenizers(folders, config, config.splittings(settings.languages))
    return TextProcessor(tokenizers, labels_in(folder))


@contextmanager
def loading(folder: Path | str) -> Iterator[None]:
    """Report a missing or damaged file as a fault of the folder."""
    try:
        with naming(folder):
            yield
    except SeqmillError:
        raise
    except _LOADING_ERRORS as error:
        raise InputError(f"The model in {folder} cannot be loaded: {error}") from error
