"""Codes that a caller already knows, such as an XLIFF file's inline elements.

Each is written as one character of Unicode's last plane, which tells its role and its number. No
text can then be mistaken for one, and the parser needs no syntax for it.
"""

from enum import IntEnum

GIVEN = "\U00100000-\U0010bfff"  # For a character class.
MAX_GIVEN = 0x2000  # Of each role.
_FIRST = 0x100000


class Role(IntEnum):
    PLACEHOLDER = 0
    ORDERED = 1  # A placeholder that must stay in its place among the others of this role.
    BREAK = 2  # It stands between two words of a sentence.
    BOUNDARY = 3  # It ends whatever is before it, as a sentence's end does.
    OPENING = 4  # It pairs with the closing one that has its number.
    CLOSING = 5


def given_code(role: Role, number: int) -> str:
    return chr(_FIRST + role * MAX_GIVEN + number)


def all_of(role: Role) -> str:
    """Return the range of a role's characters, for a character class."""
    return f"{given_code(role, 0)}-{given_code(role, MAX_GIVEN - 1)}"


def role_and_number(character: str) -> tuple[Role, int]:
    role, number = divmod(ord(character) - _FIRST, MAX_GIVEN)
    return Role(role), number
