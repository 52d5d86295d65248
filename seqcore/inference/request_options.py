"""The options that a request to a served translator may have."""

import json
from collections.abc import Mapping
from typing import Any

from seqcore.base.errors import ConfigError
from seqcore.inference.model_folder import ModelSettings

Value = str | bool | int | float
# The names for each side. MLflow silently ignores a name that it does not know, so the flag's name
# and Python's keyword are both accepted.
_DIRECTION_PARAMS = (("from", "source_language"), ("to", "target_language"))
# One request must not take all of a server's memory or time.
_LIMITS = {"beam": 100, "max_tokens": 10_000, "batch_size": 1000}
_UNSET_AT_ZERO = ("max_tokens", "split_over", "batch_size")


def request_defaults(settings: ModelSettings) -> dict[str, Value]:
    """Return each option as the model was saved. MLflow needs a default of the option's type."""
    decode = settings.decode
    return {
        **{name: "" for names in _DIRECTION_PARAMS for name in names},
        "beam": decode.beam,
        "length_penalty": float(decode.length_penalty),
        "split_sentences": decode.splits_sentences,
        "keep_codes": settings.keeps_codes,
        "protect": decode.protect,
        "glossary": "",
        "exact": False,
        "n_best": 1,
        **dict.fromkeys(_UNSET_AT_ZERO, 0),
    }


def _glossary(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ConfigError("glossary", 'must be JSON text, such as {"cat": "Katze"}') from None


def search_options(settings: ModelSettings, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords of `translate` for the options that differ from the model's own."""
    defaults = request_defaults(settings)
    options = {
        key: params[key] for key in defaults if params.get(key, defaults[key]) != defaults[key]
    }
    if "n_best" in options:
        raise ConfigError("n_best", "cannot be used with a server, which gives one answer a line")
    for key, most in _LIMITS.items():
        if key in options and not 1 <= options[key] <= most:
            raise ConfigError(key, f"is {options[key]}; a server takes 1 to {most}")
    for side, names in zip(("source_language", "target_language"), _DIRECTION_PARAMS, strict=True):
        if given := [options.pop(name) for name in names if name in options]:
            if len(set(given)) > 1:
                raise ConfigError(side, f"is given twice, as {' and '.join(given)}; keep one")
            options[side] = given[0]
    return options | ({"glossary": _glossary(options["glossary"])} if "glossary" in options else {})
