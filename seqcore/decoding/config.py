"""Search settings. They are apart from the search, so that reading a job imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from seqcore.base.errors import ConfigError, require_at_least, require_at_most, require_positive

CPU_BATCH_SIZE = 64
_WIDE_BEAM = 12
_MAX_PENALTY = 10  # A length to a higher power can overflow a float.


@dataclass(frozen=True, kw_only=True)
class DecodeConfig:
    beam: int = 5
    length_penalty: float = 1.0
    max_length_ratio: float = 2.0
    max_length_extra: int = 10
    # In a job, None lets the training rows decide. In a stored model, None counts as True.
    split_sentences: bool | None = None
    # None is True, unless the model writes in the language that it reads, as in dialogue.
    keep_codes: bool | None = None
    protect: bool = False

    def __post_init__(self) -> None:
        require_at_least(self, beam=1, length_penalty=0, max_length_ratio=0, max_length_extra=1)
        require_at_most(self, length_penalty=_MAX_PENALTY)

    @property
    def splits_sentences(self) -> bool:
        return self.split_sentences is not False

    def for_search(
        self,
        n_best: int,
        beam: int | None,
        length_penalty: float | None,
        max_tokens: int | None = None,
        exact: bool = False,
    ) -> "DecodeConfig":
        """Return the settings with one call's options. The default beam widens to `n_best`."""
        if exact and beam:
            raise ConfigError("beam", "cannot be used with exact search")
        # A length penalty weakens the bounds by which exact search prunes.
        default_penalty = 0.0 if exact else self.length_penalty
        config = replace(
            self,
            beam=max(self.beam, n_best) if beam is None else beam,
            length_penalty=default_penalty if length_penalty is None else length_penalty,
        )
        if max_tokens is not None:
            if max_tokens < 1:
                raise ConfigError("max_tokens", f"is {max_tokens}; use 1 or more")
            config = replace(config, max_length_ratio=0, max_length_extra=max_tokens)
        if not 1 <= n_best <= config.beam:
            raise ConfigError("n_best", f"is {n_best}; use 1 to the beam's width ({config.beam})")
        return config

    def limit(self, source_tokens: int) -> int:
        """Return the most tokens that a translation may have before its <eos>."""
        return int(self.max_length_ratio * source_tokens) + self.max_length_extra


@dataclass(frozen=True, kw_only=True)
class SamplingConfig:
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    seed: int = 1

    def __post_init__(self) -> None:
        require_positive(self, "temperature")
        require_at_least(self, top_k=1)
        if not 0 < self.top_p <= 1:
            raise ConfigError("top_p", f"is {self.top_p}; use a number above 0, up to 1")


@dataclass(frozen=True)
class Search:
    """What one call to a translator asks of its search engine."""

    decode: DecodeConfig
    n_best: int
    batch_size: int | None  # In sentences. None suits the device.
    exact: bool
    attention: bool
    has_scores: bool
    sampling: SamplingConfig | None = None  # Tokens are drawn, in place of a search.
    banned: tuple[int, ...] = ()  # Ids that no output may have, besides the tokenizer's own.
    # These target ids may be written only as often as the source has the id that each maps to.
    copied: Mapping[int, int] | None = None

    def __post_init__(self) -> None:
        require_at_least(self, batch_size=1)

    @property
    def has_beam(self) -> bool:
        return not (self.exact or self.sampling)

    def widened(self) -> "Search":
        """Return a search that gives more outputs to choose from."""
        width = max(self.decode.beam, _WIDE_BEAM)
        return replace(self, decode=replace(self.decode, beam=width), n_best=width)
