"""What a causal model reads around the text to translate: its prompt, in any chat template."""

from dataclasses import dataclass
from datetime import date

from seqcore.base.errors import UnusableModelError
from seqcore.tokenizers.config import SOURCE_FIELD
from seqcore.tokenizers.published.library import PublishedParts

_REPLY = "Xq7"  # Stands for the model's reply in a chat, and occurs in no template.
# Some chat templates print today's date, which would change a model's input from day to day.
_FIXED_DAY = date(2025, 1, 1)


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
