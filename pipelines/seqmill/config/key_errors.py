"""Turning pydantic's errors into a job key, its line in the file, and a fix."""

import difflib
import json
import re

from pydantic import ValidationError

from seqcore.base.errors import ConfigError
from seqcore.base.wording import either
from seqmill.config.schema import in_general, job_keys, without_indexes
from seqmill.config.scores import SCORE_KINDS

_EXPECTED = {
    "bool_type": "true or false, without quotes",
    "int_type": "a whole number, without quotes",
    "float_type": "a number, without quotes",
    "string_type": "text in quotes",
    "tuple_type": "a list in [brackets]",
    "dataclass_type": 'a table, such as [train] or { path = "corpus.tsv" }',
}
# For the keys whose shape the name of a type does not tell.
_EXAMPLES = {
    r"directions(\[\d+\])?": 'a list of pairs, such as [["en", "de"], ["de", "en"]]',
    r"scores(\.[^.]+)?": "a table with a name of your choice, such as [scores.fit]",
    r"evaluate\.metrics(\.[^.]+)?": 'a table of functions, such as { mine = "module:function" }',
}


def _unknown_key(key: str) -> str:
    """Suggest the same name in another table, or else the closest name in this table."""
    table, _, name = in_general(key).rpartition(".")
    known = [each.rpartition(".")[::2] for each, _ in job_keys()]
    siblings = [each for parent, each in known if parent == table]
    elsewhere = [f"{parent}.{each}".lstrip(".") for parent, each in known if each == name.lower()]
    elsewhere.sort(key=lambda each: each.count("."))
    nearest = difflib.get_close_matches(name.lower(), siblings, n=1)
    if nearest and (not elsewhere or nearest[0] in (name.lower(), f"{name.lower()}s")):
        elsewhere = [f"{key.rpartition('.')[0]}.{nearest[0]}".lstrip(".")]
    fix = f"Did you mean {elsewhere[0]}?" if elsewhere else f"Use one of {', '.join(siblings)}."
    return f"is not a job key. {fix}"


def explain(error: ValidationError) -> tuple[str, str]:
    """Return the key and the problem for the most telling of pydantic's errors."""
    # A misspelt key also makes the right one "missing", so errors of that type come last. A fault
    # in [filter] shows again in each source that inherits it, so [filter] itself comes first.
    fault = min(error.errors(), key=lambda e: (e["type"] == "missing", e["loc"][:1] != ("filter",)))
    # For a key that takes several types, pydantic adds the type that it tried to the path.
    path = (
        part for part in fault["loc"] if not re.match(r"str$|int$|tuple\[|literal\[", str(part))
    )
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)[1:]
    kind, context = fault["type"], fault.get("ctx", {})
    if isinstance(cause := context.get("error"), ConfigError):
        return f"{key}.{cause.key}".lstrip("."), cause.problem
    if kind == "unexpected_keyword_argument":
        return key, _unknown_key(key)
    if kind == "missing" and in_general(key) == "scores.NAME.kind":
        return key, f"is missing; use {either(SCORE_KINDS)}"
    if kind == "missing":
        return key, "is missing; a job needs name, languages, and data.train with a path"
    expected = context.get("expected") or _EXPECTED.get(kind) or fault["msg"]
    if kind.endswith("_type"):
        expected = next((x for k, x in _EXAMPLES.items() if re.fullmatch(k, key)), expected)
    for other in error.errors():  # A key may also take a word, such as "auto".
        if other["loc"][:-1] == fault["loc"][:-1] and "literal[" in str(other["loc"][-1:]):
            expected = f"{expected}, or {other['ctx']['expected']}"
    return key, f"is {json.dumps(fault['input'], ensure_ascii=False)[:80]}; use {expected}"


def find_line(text: str, key: str) -> int | None:
    """Return the line that sets the key, or else the nearest table around it."""
    line, position = None, 0
    for name in without_indexes(key).split("."):
        pattern = rf"(?m)^[^#\n]*?(?<![\w-])[\"']?({re.escape(name)})[\"']?\s*"
        as_table = re.compile(rf"(?m)^\s*\[+(?:[\w.]*\.)?({re.escape(name)})[].]")
        match = as_table.search(text, position) if line is None else None
        match = match or re.compile(pattern + r"[=.\]]").search(text, position)
        if match:
            line, position = text.count("\n", 0, match.start(1)) + 1, match.start()
    return line
