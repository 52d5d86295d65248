"""Hiding the credentials in an address, so that they are never stored or shown."""

import hashlib
import re
from functools import lru_cache

HIDDEN = "***"
# The user part runs to the last @, since people leave @ and / unescaped in passwords.
_USER = re.compile(r"""(?<=://)(?:[^\s/?#"]+|[^\s/?#":[]+:(?!\d+[/?#])[^\s"]*?)@(?![^\s/?#"]*@)""")
# If the text starts with the address, its password may also hold spaces and quotes.
_FIRST_USER = re.compile(r"^(\w[\w+.-]*://)[^/?#:]+:(?!\d+\b)[^/?#]*@")
_SECRET_PARAMETER = re.compile(
    r"""[?&;#](?:code|[\w.-]*(?:auth|credential|key|pass|pwd|secret|sig|token)[\w.-]*)=[^\s&#"]*""",
    re.IGNORECASE,
)
# A parameter's name. A token that ends in = padding is not a name.
_NAME = r"[\w.%\[\]-]{1,40}=(?=[^=])"
# A query or fragment in running text. Outside a web address, a ? with no name after it is a
# wildcard or punctuation. A fragment that starts with a slash names a page of MLflow's UI.
_QUERY = re.compile(
    rf"""(https?://[^\s?#"]*)((?:\?|#(?!/))[^\s"]+)|([\w/])((?:\?|;(?=pass|pwd)){_NAME}[^\s"]*)""",
    re.IGNORECASE,
)
_HIDDEN_PARAMETER = rf"[?&#](?:{_NAME})?{re.escape(HIDDEN)}"
_HIDDEN_QUERY = re.compile(rf"(?:{_HIDDEN_PARAMETER})+~[0-9a-f]{{6}}")


def _hide_user(text: str) -> str:
    return _USER.sub(f"{HIDDEN}@", _FIRST_USER.sub(rf"\1{HIDDEN}@", text))


def _hide_values(query: str) -> str:
    """Return a query or fragment, which starts with ? or #, with only its parameters' names."""
    if _HIDDEN_QUERY.match(query):
        return query  # A line number or an archive member's name may follow the hidden part.
    hidden = ""
    for part in re.findall(r".[^&#]*", query, re.DOTALL):
        name = re.match(_NAME, part[1:]) if part[0] != "#" else None
        hidden += part[0] + (name[0] if name else "") + HIDDEN
    return hidden


def redact(text: str) -> str:
    """Hide the user, password, query values and fragment of each address in a message."""
    return _QUERY.sub(
        lambda match: (match[1] or match[3]) + _hide_values(match[2] or match[4]), _hide_user(text)
    )


@lru_cache(1 << 16)
def slow_digest(secret: str) -> str:
    """Return a password hash, which tells secrets apart and is costly to guess them from."""
    encoded = secret.encode(errors="surrogatepass")
    return hashlib.scrypt(encoded, salt=b"seqmill", n=1 << 12, r=8, p=1, dklen=16).hex()


def split_query(address: str) -> tuple[str, str]:
    """Split a web address before its query or fragment, and hide its user and password."""
    address = _hide_user(address)
    base = re.split("[?#]", address)[0]
    return base, address.removeprefix(base)


def shown_url(address: str) -> str:
    """Return the name under which a web address is stored and shown.

    Six digits of a hash follow the hidden values, so that two addresses that differ only in
    those values have two names.
    """
    base, query = split_query(address)
    if not query or _HIDDEN_QUERY.fullmatch(query):
        return base + query
    return f"{base}{_hide_values(query)}~{slow_digest(base + query)[:6]}"


def has_hidden_values(address: str) -> bool:
    """Return whether the address is one in which seqmill has hidden something."""
    return f"://{HIDDEN}@" in address or bool(re.search(_HIDDEN_PARAMETER, address))


def without_credentials(address: str) -> str:
    """Return a server's address for a client that gets its credentials from elsewhere."""
    plain = _SECRET_PARAMETER.sub(
        lambda match: "?" * match[0].startswith("?"), _USER.sub("", _hide_user(address))
    )
    return plain.replace("?&", "?").removesuffix("?")
