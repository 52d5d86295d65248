"""The libraries that build, load and export networks. Each is imported when it is first needed."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from seqcore.inference.model_folder import ModelSettings

if TYPE_CHECKING:
    from seqcore.backends.interface import Backend

_BACKENDS = {
    "native": "native:NativeBackend",
    "transformers": "transformers.backend:TransformersBackend",
}


def backend_of(settings: ModelSettings) -> "Backend":
    backend: Backend = resolve_name(f"{__name__}.{_BACKENDS[settings.network.family.backend]}")()
    return backend
