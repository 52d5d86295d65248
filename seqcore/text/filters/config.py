"""The settings of a job's [filter] table, and their presets."""

from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.errors import ConfigError, require_at_least
from seqcore.base.importing import check_import_path
from seqcore.text.scripts import script_class

# docs/benchmarks.md says how these values were chosen, and how well they do.
FILTER_PRESETS: dict[str, dict[str, Any]] = {
    "web": {
        "max_char_ratio": 1.8,
        "max_word_ratio": 5.0,  # Loose, because max_char_ratio compares lengths more reliably.
        "max_word_chars": 40,
        "min_letter_share": 0.5,
        "min_script_share": 0.5,
        "max_copied_share": 0.7,
        "max_repeats": 3,
        "drop_number_mismatches": True,
        "drop_code_mismatches": True,
        "drop_omissions": True,
        "drop_garbled": True,
        "drop_keyword_lists": True,
        "drop_wrong_language": True,
        "drop_near_duplicates": True,
    }
}


def _check_pattern(key: str, pattern: str, fix: str) -> None:
    try:
        pc.match_substring_regex(pa.array([""]), pattern)
    except pa.ArrowInvalid as error:
        raise ConfigError(key, f"cannot be used ({error}); {fix}") from None


@dataclass(frozen=True, kw_only=True)
class FilterConfig:
    """Which rows to drop. Each rule has a value that turns it off, for a source to override it."""

    enabled: bool = True
    preset: Literal["web"] | None = None  # `load_job` fills in the preset's values.
    min_words: int = 1
    max_words: int = 250
    max_chars: int = 2000
    max_word_ratio: float = 3.0
    max_char_ratio: float = 0.0
    max_word_chars: int = 0
    min_letter_share: float = 0.0
    min_script_share: float = 0.0
    scripts: tuple[str, ...] = ()
    max_copied_share: float = 1.0
    max_repeats: int = 0
    min_score: float | None = None
    drop_number_mismatches: bool = False
    drop_code_mismatches: bool = False
    drop_markup: bool = False
    drop_omissions: bool = False
    drop_garbled: bool = False
    drop_keyword_lists: bool = False
    drop_matching: str = ""
    drop_wrong_language: bool = False
    function: str = ""
    keep_latest: bool = False
    dedup: bool = True
    drop_near_duplicates: bool = False
    drop_overlap: bool = True
    check_health: bool = True

    def __post_init__(self) -> None:
        require_at_least(self, min_words=1, max_words=self.min_words, max_chars=1, max_word_ratio=1)
        require_at_least(self, max_word_chars=0, max_repeats=0)
        if self.max_char_ratio:
            require_at_least(self, max_char_ratio=1)
        for key in ("min_letter_share", "min_script_share", "max_copied_share"):
            if not 0 <= getattr(self, key) <= 1:
                raise ConfigError(key, f"is {getattr(self, key)}; use a number from 0 to 1")
        if self.drop_matching:
            _check_pattern("drop_matching", self.drop_matching, "use RE2's syntax")
        for characters in self.script_classes:
            _check_pattern("scripts", f"[{characters}]", 'use names such as "Latin"')
        if self.function:
            check_import_path("function", self.function)

    @property
    def script_classes(self) -> list[str]:
        return [script_class(names.split()) for names in self.scripts]

    @property
    def needs_usual_ratios(self) -> bool:
        return bool(self.max_char_ratio) or self.drop_omissions
