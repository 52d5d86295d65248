"""What tells a published translator its direction: language codes, a task prefix or a prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from seqcore.base.errors import UnusableModelError
from seqcore.base.wording import either
from seqcore.text.languages import base_code, closeness, parse
from seqcore.tokenizers.config import SOURCE_FIELD
from seqcore.tokenizers.published.language_codes import LanguageCodes
from seqcore.tokenizers.published.library import PublishedParts

EXPORT_KEY = "seqmill"  # In an export's config, its languages and its prompt.
_CAUSAL_PROMPT = (
    "Translate this from {source_language} to {target_language}:\n"
    "{source_language}: {source}\n{target_language}:"
)
_T5_PROMPT = "translate {source_language} to {target_language}: {source}"
_T5_TASK = re.compile(r"translation_(\w+)_to_(\w+)")
_REPLY = "Xq7"  # Stands for the model's reply in a chat, and occurs in no template.
# Some chat templates print today's date, which would change a model's input from day to day.
_FIXED_DAY = date(2025, 1, 1)
_ONLY_TRAINING = "Only training adds a language: name this model in a job's model.from."

Languages = tuple[str, str]


def _name_of(tag: str) -> str:
    language = parse(tag)
    return language.display_name("en") if language else tag


@dataclass(frozen=True)
class Directions:
    """What an encoder-decoder or a causal model knows about languages."""

    parts: PublishedParts

    @cached_property
    def codes(self) -> LanguageCodes | None:
        if self.parts.architecture != "encoder-decoder":
            return None
        return LanguageCodes.of(self.parts.tokenizer, self.parts.tokens)

    @cached_property
    def _listed(self) -> dict[Languages, str]:
        """The directions that the model's config lists, each with its prompt."""
        config = vars(self.parts.config)
        if exported := config.get(EXPORT_KEY):
            return {tuple(exported["languages"]): exported["prompt"]}
        tasks = config.get("task_specific_params") or {}
        found = ((_T5_TASK.fullmatch(name), task.get("prefix", "")) for name, task in tasks.items())
        return {(name[1], name[2]): prefix + SOURCE_FIELD for name, prefix in found if name}

    @property
    def _fixed(self) -> list[str | None]:
        """Each side's one language in a Marian model. A group, such as "roa", counts as none."""
        stated = (getattr(self.parts.tokenizer, f"{x}_lang", None) for x in ("source", "target"))
        languages = (tag and parse(tag) and base_code(tag) for tag in stated)
        return [tag if tag and len(tag) == 2 else None for tag in languages]

    def complete(self, source: str | None, target: str | None) -> Languages:
        """Fill in the languages that were not given, from the first direction that fits."""
        for own_source, own_target in [*self._listed, self._fixed]:
            pairs = (source, own_source), (target, own_target)
            if all(closeness(given, own) for given, own in pairs if given and own):
                source, target = source or own_source, target or own_target
        if self._listed and not (source and target):  # `lacks` will say which there are.
            first = next(iter(self._listed))
            source, target = source or first[0], target or first[1]
        if not (source and target):
            raise UnusableModelError(
                "It needs a direction. Give both languages, as in --from en --to de."
            )
        return source, target

    def _listed_prompt(self, languages: Sequence[str]) -> str | None:
        fitting = (x for own, x in self._listed.items() if all(map(closeness, languages, own)))
        return next(fitting, None)

    def missing_codes(self, languages: Sequence[str]) -> dict[str, str]:
        """Return the code to add for each language that needs one."""
        if not (codes := self.codes):
            return {}
        coded = languages if codes.style.is_in_frames else languages[1:]
        return {each: codes.style.spell(each) for each in coded if not codes.find(each)}

    def lacks(self, languages: Sequence[str], has_prompt: bool) -> str | None:
        """Say why the model cannot translate in this direction as it is, if it cannot."""
        if missing := self.missing_codes(languages):
            return f"It has no code for the language {either(list(missing))}. {_ONLY_TRAINING}"
        if self._listed and not (has_prompt or self._listed_prompt(languages)):
            known = ", ".join(" to ".join(each) for each in self._listed)
            return f"It translates {known}, and not {' to '.join(languages)}. {_ONLY_TRAINING}"
        for verb, given, own in zip(("from", "into"), languages, self._fixed, strict=True):
            if own and not closeness(base_code(given), own):
                return f"It translates {verb} {own}, and not {verb} {given}. {_ONLY_TRAINING}"
        return None

    def prompt(self, languages: Sequence[str], given: str | None) -> str:
        """Return the prompt, with the languages' names filled in."""
        prompt = given or self._listed_prompt(languages) or SOURCE_FIELD
        if not (given or self._listed_prompt(languages)):
            if self.parts.architecture == "causal":
                prompt = _CAUSAL_PROMPT
            elif "t5" in self.parts.config.model_type and not self.codes:
                prompt = _T5_PROMPT
        for side, tag in zip(("source", "target"), languages, strict=True):
            prompt = prompt.replace(f"{{{side}_language}}", _name_of(tag))
        return prompt


@dataclass(frozen=True)
class CausalPrompt:
    """The text that a causal model reads around the source, and how its reply begins and ends."""

    before: str
    after: str
    lead: str  # What separates the reply from the prompt.
    end: int

    @classmethod
    def of(cls, parts: PublishedParts, prompt: str) -> "CausalPrompt":
        tokenizer = parts.tokenizer
        if tokenizer.chat_template:
            return cls._in_chat(parts, prompt)
        has_bos = parts.encode(["a"])[0][0] == tokenizer.bos_token_id
        before, _, after = prompt.partition(SOURCE_FIELD)
        # A space belongs to the token of the word after it, so the reply must write it.
        after = after.rstrip(" ") or "\n"
        lead = "" if after[-1].isspace() else " "
        return cls(tokenizer.bos_token + before if has_bos else before, after, lead, end_id(parts))

    @classmethod
    def _in_chat(cls, parts: PublishedParts, prompt: str) -> "CausalPrompt":
        def render(*texts: str) -> str:
            roles = zip(("user", "assistant"), texts, strict=False)
            return str(
                parts.tokenizer.apply_chat_template(  # It renders in Jinja's sandbox.
                    [{"role": role, "content": text} for role, text in roles],
                    tokenize=False,
                    add_generation_prompt=len(texts) == 1,
                    enable_thinking=False,
                    strftime_now=_FIXED_DAY.strftime,
                )
            )

        try:
            asked, answered = render(prompt), render(prompt, _REPLY)
        except Exception as error:  # A template can raise any of Jinja's or Python's errors.
            raise UnusableModelError(f"Its chat template fails: {error}") from error
        before, found, after = asked.partition(SOURCE_FIELD)
        if not found:
            raise UnusableModelError("Its chat template leaves the user's message out.")
        opening, _, closing = answered.rpartition(_REPLY)
        [ids] = parts.encode([closing], add_special_tokens=False)
        end = next((each for each in ids if each in parts.control_ids), None)
        lead = " " if opening.endswith(" ") else ""
        return cls(before, after.rstrip(" "), lead, end_id(parts) if end is None else end)


def end_id(parts: PublishedParts) -> int:
    if (end := parts.tokenizer.eos_token_id) is None:
        raise UnusableModelError(
            "Its tokenizer has no eos_token. Set one in its tokenizer_config.json."
        )
    return int(end)
