"""Search settings, apart from the code so that reading a job file loads no torch."""

from dataclasses import dataclass

from seqcore.errors import require_at_least


@dataclass(frozen=True, kw_only=True)
class DecodeConfig:
    beam: int = 5
    length_penalty: float = 1.0
    max_length_ratio: float = 2.0
    max_length_extra: int = 10

    def __post_init__(self) -> None:
        require_at_least(self, beam=1, length_penalty=0, max_length_ratio=0, max_length_extra=1)

    def limit(self, source_tokens: int) -> int:
        """Return the most tokens that a translation may have before its <eos>."""
        return int(self.max_length_ratio * source_tokens) + self.max_length_extra
