"""Checking where a command is to write."""

from seqcore.base.errors import InputError
from seqcore.base.paths import expand_home
from seqmill.base.addresses import is_s3
from seqmill.store import s3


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
