"""Keeping the credentials that an address may hold out of everything that is stored or shown."""

import hashlib
import re
from functools import lru_cache

HIDDEN = "***"
# Up to the last @, since people leave one in a password unescaped, and a slash too.
_USER = re.compile(r"""(?<=://)(?:[^\s/?#"]+|[^\s/?#":[]+:(?!\d+[/?#])[^\s"]*?)@(?![^\s/?#"]*@)""")
# Where the text starts with the address, spaces and quotes are no sign of its end.
_FIRST_USER = re.compile(r"^(\w[\w+.-]*://)[^/?#:]+:(?!\d+\b)[^/?#]*@")
_SECRET_PARAMETER = re.compile(
    r"""[?&;#](?:code|[\w.-]*(?:auth|credential|key|pass|pwd|secret|sig|token)[\w.-]*)=[^\s&#"]*""",
    re.IGNORECASE,
)
_NAME = r"[\w.%\[\]-]{1,40}=(?=[^=])"  # A token that is padded with = is not a name.
# A query or fragment in running text. Outside a web address, a ? with no name after it is a
# wildcard or punctuation. A fragment that starts with a slash is a page of MLflow.
_QUERY = re.compile(
    rf"""(https?://[^\s?#"]*)((?:\?|#(?!/))[^\s"]+)|([\w/])((?:\?|;(?=pass|pwd)){_NAME}[^\s"]*)""",
    re.IGNORECASE,
)
_ONE_HIDDEN = rf"[?&#](?:{_NAME})?{re.escape(HIDDEN)}"
_MARKED_QUERY = re.compile(rf"(?:{_ONE_HIDDEN})+~[0-9a-f]{{6}}")


def _hide_user(text: str) -> str:
    return _USER.sub(f"{HIDDEN}@", _FIRST_USER.sub(rf"\1{HIDDEN}@", text))


def _hide_values(query: str) -> str:
    """The query starts with its ? or #. Only the names of its parameters stay."""
    if _MARKED_QUERY.match(query):
        return query  # It is hidden already, and a line number or a member's name may follow.
    hidden = ""
    for part in re.findall(r".[^&#]*", query, re.DOTALL):
        name = re.match(_NAME, part[1:]) if part[0] != "#" else None
        hidden += part[0] + (name[0] if name else "") + HIDDEN
    return hidden


def redact(text: str) -> str:
    """Hide the user, password, query values and fragment of each address in a message."""
    return _QUERY.sub(
        lambda found: (found[1] or found[3]) + _hide_values(found[2] or found[4]), _hide_user(text)
    )


@lru_cache(1 << 16)
def slow_digest(secret: str) -> str:
    """Tell secrets apart by a password hash, from which they are costly to guess."""
    encoded = secret.encode(errors="surrogatepass")
    return hashlib.scrypt(encoded, salt=b"seqmill", n=1 << 12, r=8, p=1, dklen=16).hex()


def split_query(address: str) -> tuple[str, str]:
    """Return a web address with its user hidden, and apart from it the query and fragment."""
    address = _hide_user(address)
    base = re.split("[?#]", address)[0]
    return base, address.removeprefix(base)


def shown_url(address: str) -> str:
    """Return the name under which a web address is stored and shown.

    Six digits of a hash follow the hidden values, so that two addresses that differ only in
    those values have two names.
    """
    base, query = split_query(address)
    if not query or _MARKED_QUERY.fullmatch(query):
        return base + query
    return f"{base}{_hide_values(query)}~{slow_digest(base + query)[:6]}"


def has_hidden_values(address: str) -> bool:
    """Say whether the address was copied from what seqmill stores or shows."""
    return f"://{HIDDEN}@" in address or bool(re.search(_ONE_HIDDEN, address))


def without_credentials(address: str) -> str:
    """Return a server's address that still works where the credentials come from elsewhere."""
    plain = _SECRET_PARAMETER.sub(
        lambda found: "?" * found[0].startswith("?"), _USER.sub("", _hide_user(address))
    )
    return plain.replace("?&", "?").removesuffix("?")
