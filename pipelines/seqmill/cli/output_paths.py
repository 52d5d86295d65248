"""Checking where a command is to write, and writing there."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

from seqcore.base.errors import InputError
from seqcore.base.paths import expand_home, write_atomically
from seqmill.base.addresses import is_s3
from seqmill.store import s3

log = logging.getLogger(__name__)


def check_output(address: str, overwrite: bool) -> None:
    """Refuse an unusable output path before any time is spent on translating."""
    if is_s3(address):
        try:
            is_folder = address.endswith("/") or address.count("/") < 3 or s3.children(address)
            is_taken = not is_folder and s3.exists(address)
        except OSError as error:
            raise InputError(f"{error}.") from None
        if is_folder:
            raise InputError(f"{address} is a folder. Name a file in it.")
    else:
        is_taken = expand_home(address).is_file()
    if is_taken and not overwrite:
        raise InputError(f"{address} exists. Name another file, or add --overwrite.")


def write_output(blocks: Iterable[bytes], address: str) -> None:
    if is_s3(address):
        with tempfile.TemporaryDirectory() as scratch:
            write_atomically(local := Path(scratch, Path(address).name), blocks, overwrite=True)
            s3.upload(local, address)
    else:
        write_atomically(address, blocks, overwrite=True)
    log.info("Wrote %s.", address)
