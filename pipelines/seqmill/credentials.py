"""Keeping the credentials that an address may hold out of everything that is stored or shown."""

import re

HIDDEN = "***"
# Up to the last @, since people leave one in a password unescaped.
_USER = re.compile(r"""(?<=://)(?:[^\s/?#"]+|[^\s/?#":]+:(?!\d+[/?#])[^\s"]*?)@(?![^\s/?#"]*@)""")
_PARAMETER = re.compile(
    r"""([?&;][\w.-]*(?:auth|credential|key|pass|pwd|secret|sig|token)[\w.-]*=)[^\s&#"']*""", re.I
)


def redact(text: str) -> str:
    """Hide each address's user and password, and the query parameters that are named as secrets."""
    return _PARAMETER.sub(rf"\1{HIDDEN}", _USER.sub(f"{HIDDEN}@", text))


def without_credentials(address: str) -> str:
    """Return an address that still works where the credentials come from elsewhere."""
    plain = _PARAMETER.sub(lambda found: "?" * found[0].startswith("?"), _USER.sub("", address))
    return plain.replace("?&", "?").removesuffix("?")
