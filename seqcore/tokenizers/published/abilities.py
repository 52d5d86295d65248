"""The directions in which a published model can translate, and the prompt for each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from seqcore.base.errors import ConfigError, UnusableModelError
from seqcore.base.wording import either
from seqcore.text.directions import Direction, targets_of
from seqcore.text.languages import base_code, closeness, parse
from seqcore.tokenizers.config import SOURCE_FIELD, TARGET_LANGUAGE_FIELD
from seqcore.tokenizers.published.language_codes import LanguageCodes
from seqcore.tokenizers.published.library import PublishedParts

EXPORT_KEY = "seqmill"  # In an export's config, its languages and its prompt.
_CAUSAL_PROMPT = (
    "Translate this from {source_language} to {target_language}:\n"
    "{source_language}: {source}\n{target_language}:"
)
_T5_PROMPT = "translate {source_language} to {target_language}: {source}"
_T5_TASK = re.compile(r"translation_(\w+)_to_(\w+)")
_ONLY_TRAINING = "Only training adds a language."

Languages = Sequence[str | None]  # A source and a target. None stands for any language.


def _name_of(tag: str) -> str:
    language = parse(tag)
    return language.display_name("en") if language else tag


def _shown(languages: Languages) -> str:
    return " ".join(f"{x} {tag}" for x, tag in zip(("from", "to"), languages, strict=True) if tag)


@dataclass(frozen=True)
class _StatedDirection:
    languages: Languages
    prompt: str = SOURCE_FIELD

    def fits(self, wanted: Languages) -> bool:
        pairs = zip(wanted, self.languages, strict=True)
        return all(closeness(given, own) for given, own in pairs if given and own)


@dataclass(frozen=True)
class Abilities:
    """A model has the languages that it has codes for. T5 and Marian also list directions."""

    parts: PublishedParts

    @cached_property
    def codes(self) -> LanguageCodes | None:
        if self.parts.architecture != "encoder-decoder":
            return None
        return LanguageCodes.of(self.parts.tokenizer, self.parts.tokens)

    @cached_property
    def _t5_tasks(self) -> list[_StatedDirection]:
        tasks = vars(self.parts.config).get("task_specific_params") or {}
        found = ((_T5_TASK.fullmatch(name), task.get("prefix", "")) for name, task in tasks.items())
        return [_StatedDirection(x.groups(), prefix + SOURCE_FIELD) for x, prefix in found if x]

    @cached_property
    def _marian_pair(self) -> list[_StatedDirection]:
        """A side that names a group of languages, such as "roa", counts as any language."""
        stated = (getattr(self.parts.tokenizer, f"{x}_lang", None) for x in ("source", "target"))
        tags = [base_code(tag) if tag and parse(tag) else "" for tag in stated]
        pair = [tag if len(tag) == 2 else None for tag in tags]
        return [_StatedDirection(pair)] if any(pair) else []

    def _stated(self) -> list[_StatedDirection]:
        """The first that fits a request counts, so an export's own direction comes first."""
        export = vars(self.parts.config).get(EXPORT_KEY)
        entries = [export, *export.get("others", ())] if export else []
        own = [_StatedDirection(each["languages"], each["prompt"]) for each in entries]
        return [*own, *self._t5_tasks, *self._marian_pair]

    def _fitting(self, languages: Languages) -> _StatedDirection | None:
        return next((each for each in self._stated() if each.fits(languages)), None)

    def missing_codes(self, languages: Languages) -> dict[str, str]:
        """Return the code to add for each language that needs one."""
        if not (codes := self.codes):
            return {}
        coded = filter(None, languages if codes.style.is_in_frames else languages[1:])
        return {each: codes.style.spell(each) for each in coded if not codes.find(each)}

    def lacks(self, languages: Languages, has_prompt: bool) -> str | None:
        """Say why the model cannot translate in this direction as it is, if it cannot."""
        if (missing := self.missing_codes(languages)) and self.codes:
            near = [code for each in missing for code in self.codes.relatives(each)]
            hint = f" It has {either(near)}, which you can give as the language." if near else ""
            return (
                f"It has no code for the language {either(list(missing))}.{hint} {_ONLY_TRAINING}"
            )
        is_bound = self._marian_pair or (self._t5_tasks and not has_prompt)
        if is_bound and not self._fitting(languages):
            known = ", ".join(dict.fromkeys(_shown(each.languages) for each in self._stated()))
            hint = " To try it anyway, give it a prompt." if self._t5_tasks else ""
            return f"It translates {known}, and not {_shown(languages)}. {_ONLY_TRAINING}{hint}"
        return None

    def complete(self, languages: Languages, has_prompt: bool) -> tuple[str, str]:
        """Fill in the languages that were not given, or refuse a direction that the model lacks."""
        if problem := self.lacks(languages, has_prompt):
            raise UnusableModelError(problem)
        own = stated.languages if (stated := self._fitting(languages)) else (None, None)
        source, target = (given or own[side] for side, given in enumerate(languages))
        if not (source and target):
            fix = "Give both languages, as in --from en --to de."
            raise UnusableModelError(f"It needs a direction. {fix}")
        return source, target

    @property
    def _family_prompt(self) -> str:
        if self.parts.architecture == "causal":
            return _CAUSAL_PROMPT
        is_t5 = "t5" in self.parts.config.model_type
        return _T5_PROMPT if is_t5 and not self.codes else SOURCE_FIELD

    def _usual_prompt(self, languages: Languages) -> str:
        stated = self._fitting(languages)
        return stated.prompt if stated else self._family_prompt

    def shared_prompt(self, directions: Sequence[Direction], given: str | None) -> str:
        """Return the prompt for several directions, from which `prompt` makes each one's own."""
        needs_name = len(targets_of(directions)) > 1 and not self.codes
        if given and needs_name and TARGET_LANGUAGE_FIELD not in given:
            problem = f"needs {TARGET_LANGUAGE_FIELD}, or the model cannot tell what to write"
            raise ConfigError("model.prompt", problem)
        usual = self._family_prompt
        return given or (_T5_PROMPT if needs_name and usual == SOURCE_FIELD else usual)

    def prompt(self, languages: Sequence[str], given: str | None) -> str:
        """Return the whole prompt, with the languages' names and any code that starts it."""
        prompt, codes = given or self._usual_prompt(languages), self.codes
        for side, tag in zip(("source", "target"), languages, strict=True):
            prompt = prompt.replace(f"{{{side}_language}}", _name_of(tag))
        if codes and not codes.style.is_in_frames and not re.match(codes.style.pattern, prompt):
            return f"{codes.find(languages[1]) or codes.style.spell(languages[1])} {prompt}"
        return prompt
