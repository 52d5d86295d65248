"""seqmill's own running code: its digest, and a wheel of it that registered models carry."""

import base64
import zipfile
from functools import cache
from pathlib import Path

import seqcore
from seqmill.store import digest_of, sha256
from seqmill.version import VERSION

FOLDERS = [Path(seqcore.__file__).parent, Path(__file__).parents[1]]
_SUFFIXES = (".py", ".cpp", ".h", ".html", ".css", ".md", ".toml", ".typed")


@cache
def _files() -> dict[str, bytes]:
    return {
        file.relative_to(folder.parent).as_posix(): file.read_bytes()
        for folder in FOLDERS
        for file in sorted(folder.rglob("*"))
        if file.suffix in _SUFFIXES
    }


def code_digest() -> str:
    return digest_of({name: sha256(content) for name, content in _files().items()})


def wheel_name() -> str:
    return f"{_distribution()}-py3-none-any.whl"


def _distribution() -> str:
    return f"seqmill-{VERSION}+code{code_digest()[:8]}"


def _record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(bytes.fromhex(sha256(content))).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def write_wheel(folder: Path) -> None:
    """Write the wheel directly: build tools need a project file, which an installed seqmill lacks.

    The wheel declares no dependencies, since each model lists the few that it needs.
    """
    info, version = f"{_distribution()}.dist-info", _distribution().partition("-")[2]
    files = _files() | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: seqmill\nVersion: {version}\n".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = "".join(_record_line(*each) for each in files.items()) + f"{info}/RECORD,,\n"
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / wheel_name(), "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in (files | {f"{info}/RECORD": record.encode()}).items():
            wheel.writestr(name, content)
