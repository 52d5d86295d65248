"""What a model of any kind says of itself, and of being asked for what it cannot do."""

from typing import TYPE_CHECKING, ClassVar

from seqcore.errors import ConfigError

_USES = (
    *("translate", "n_best", "score", "predict", "rank", "generate", "tokenize", "fill"),
    *("features", "neighbours", "vector", "export_arpa", "export_word2vec"),
)


class Usable:
    title: ClassVar[str]
    commands: ClassVar[tuple[str, ...]]

    if not TYPE_CHECKING:  # A type checker would take any name for valid.

        def __getattr__(self, name):
            if name not in _USES:
                return super().__getattribute__(name)
            own = ", ".join(each for each in _USES if hasattr(type(self), each))
            raise AttributeError(f"This is {self.title}, which has no `{name}`. It has: {own}.")


def check_top(top: int) -> None:
    if top < 1:
        raise ConfigError("top", f"is {top}; use 1 or more")
