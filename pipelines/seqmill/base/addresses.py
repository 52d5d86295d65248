"""Telling kinds of address apart: local paths, URLs, S3, registered models and Hub names."""

import re
from pathlib import Path
from urllib.request import url2pathname

from seqcore.base.errors import InputError
from seqcore.base.paths import expand_home
from seqmill.base.credentials import redact, shown_url, split_query

S3_SCHEME = "s3://"
# OWNER/NAME, or one of the first models, which the Hub knows without an owner too. @REVISION may
# follow.
_HUB_NAME = re.compile(
    r"(\w[\w.-]*/\w[\w.-]*|((distil)?bert|(xlm-)?roberta|t5)-[\w.-]+|(distil)?gpt2)(@[\w./-]+)?"
)


def is_s3(address: str) -> bool:
    return address.startswith(S3_SCHEME)


def is_web(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


def is_url(address: str) -> bool:
    return is_s3(address) or is_web(address)


def local_path(address: str) -> Path:
    if address.startswith("file://"):
        address = url2pathname("/" + address.removeprefix("file://").partition("/")[2])
    if "://" in address or "\0" in address:
        shown = shown_url(address) if "://" in address else address
        raise InputError(f"{shown!r} cannot be opened. Use a local path, http(s):// or s3://.")
    return expand_home(address)


def full_address(path: str, root: str) -> str:
    """Join a relative path to `root` if that is a URL. Return any other path unchanged."""
    is_below_url = is_url(root) and "://" not in path and not expand_home(path).is_absolute()
    return f"{root.rstrip('/')}/{path}" if is_below_url else path


def shown_path(path: str, root: str = ".") -> str:
    """Return a source's path with its credentials hidden, fit to be stored and shown."""
    if not is_web(address := full_address(path, root)):
        return redact(path) if is_url(path) else path
    if address == path:
        return shown_url(path)
    query = split_query(shown_url(address))[1]
    return split_query(path)[0] + query if split_query(path)[1] else path


def is_hub_name(model: str, folder: Path | None = None) -> bool:
    """Return whether `model` is a Hugging Face name, and not a path that starts in `folder`."""
    is_local = folder is not None and (folder / model.partition("/")[0]).exists()
    return bool(_HUB_NAME.fullmatch(model)) and not is_local


def is_registered(model: str) -> bool:
    return model.startswith("models:")


def without_commit(model: str) -> str:
    """Shorten a Hugging Face model's resolved address to its name. Any other stays whole."""
    return model.partition("@")[0] if is_hub_name(model) else model
