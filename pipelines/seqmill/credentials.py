"""Keeping the credentials that an address may hold out of everything that is stored or shown."""

import re

HIDDEN = "***"
# Up to the last @, since people leave one in a password unescaped, and a slash too.
_USER = re.compile(r"""(?<=://)(?:[^\s/?#"]+|[^\s/?#":[]+:(?!\d+[/?#])[^\s"]*?)@(?![^\s/?#"]*@)""")
# Where the text starts with the address, spaces and quotes are no sign of its end.
_FIRST_USER = re.compile(r"^(\w[\w+.-]*://)[^/?#:]+:(?!\d+\b)[^/?#]*@")
_PARAMETER = re.compile(
    r"""([?&;#](?:code|[\w.-]*(?:auth|credential|key|pass|pwd|secret|sig|token)[\w.-]*)=)[^\s&#"]*""",
    re.IGNORECASE,
)


def redact(text: str) -> str:
    """Hide each address's user and password, and the query parameters that are named as secrets."""
    return _PARAMETER.sub(
        rf"\1{HIDDEN}", _USER.sub(f"{HIDDEN}@", _FIRST_USER.sub(rf"\1{HIDDEN}@", text))
    )


def without_credentials(address: str) -> str:
    """Return an address that still works where the credentials come from elsewhere."""
    plain = _PARAMETER.sub(
        lambda found: "?" * found[0].startswith("?"), _USER.sub("", redact(address))
    )
    return plain.replace("?&", "?").removesuffix("?")
