"""Finds a published model's special ids, by comparing what its tokenizer gives for sample texts.

So no architecture needs a rule of its own for where its codes and separators go.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from seqcore.tokenizers.config import SOURCE_FIELD, PublishedTokenizerConfig
from seqcore.tokenizers.published.abilities import Abilities
from seqcore.tokenizers.published.causal_prompt import CausalPrompt, end_id
from seqcore.tokenizers.published.library import PublishedParts
from seqcore.tokenizers.special_tokens import NO_TOKEN, Frame, SpecialIds

# They begin and end in different kinds of character, each of which may merge with a prompt's.
_SAMPLES = ("a", "The end.", '"1"', "(中)", "?", "")
# A line break, as byte-level BPE and SentencePiece's byte pieces spell it.
_LINE_BREAKS = ("\n", "Ċ", "<0x0A>")


def _shared_start(rows: Sequence[Sequence[int]]) -> tuple[int, ...]:
    columns = takewhile(lambda ids: len(set(ids)) == 1, zip(*rows, strict=False))
    return tuple(ids[0] for ids in columns)


@dataclass(frozen=True)
class Template:
    """One side's text as the tokenizer gets it."""

    parts: PublishedParts
    before: str = ""
    after: str = ""
    options: dict[str, Any] = field(default_factory=lambda: {"add_special_tokens": False})

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return all of each text's ids, with those of the frame."""
        whole = [(self.before + each if each else self.before.rstrip(" ")) for each in texts]
        return self.parts.encode([each + self.after for each in whole], **self.options)

    @cached_property
    def frame(self) -> Frame:
        """The ids that every text starts and ends with."""
        rows = self.encode(_SAMPLES)
        before = _shared_start(rows)
        return Frame(before, _shared_start([row[len(before) :][::-1] for row in rows])[::-1])


@dataclass(frozen=True)
class Framing:
    templates: Sequence[Template]  # For the source and the target, or one for every text.
    special: SpecialIds


def _plain_ids(parts: PublishedParts) -> SpecialIds:
    tokenizer, rows = parts.tokenizer, parts.config.get_text_config().vocab_size

    def known(*ids: int | None) -> int:
        return next((each for each in ids if each is not None), NO_TOKEN)

    return SpecialIds(
        pad=NO_TOKEN,  # A model's own may be missing, or be the token that ends a chat's turn.
        eos=known(tokenizer.eos_token_id, tokenizer.sep_token_id),
        # GPT-2 calls its <|endoftext|> the unknown token too, but it can spell any text.
        unk=known(tokenizer.unk_token_id if tokenizer.unk_token != tokenizer.eos_token else None),
        start=NO_TOKEN,
        line_start=known(tokenizer.bos_token_id, tokenizer.eos_token_id),
        source=Frame(),
        target=Frame(),
        row=Frame(),
        between=(),
        control=tuple(sorted({*parts.control_ids, *range(len(parts.tokens), rows)})),
        mask=known(tokenizer.mask_token_id),
    )


def _for_encoder(parts: PublishedParts) -> SpecialIds:
    row = Template(parts, options={}).frame
    [first, second] = parts.encode(["a", "b"], add_special_tokens=False)
    [pair] = parts.encode(["a"], text_pair=["b"])
    between = pair[len(row.before) + len(first) : len(pair) - len(row.after) - len(second)]
    return replace(_plain_ids(parts), row=row, between=tuple(between))


def _for_writing(parts: PublishedParts, end: int) -> SpecialIds:
    """Return the ids of a model that generates text, under its own settings for that."""
    generation = parts.generation
    stated = generation.get("eos_token_id")
    ends = {*(stated if isinstance(stated, list) else [stated]), end_id(parts)}
    if parts.architecture == "causal":
        # In another kind of vocabulary, Ċ is a letter of Maltese.
        likely = (i for token, i in parts.ids.items() if any(x in token for x in _LINE_BREAKS))
        ends |= {each for each in likely if "\n" in parts.tokenizer.decode([each])}
    banned = [each[0] for each in generation.get("bad_words_ids") or () if len(each) == 1]
    return replace(
        _plain_ids(parts),
        eos=end,
        other_ends=tuple(sorted(ends - {None, end})),
        never_written=(*banned, *(generation.get("suppress_tokens") or ())),
    )


def _for_causal_translator(parts: PublishedParts, prompt: str) -> Framing:
    texts = CausalPrompt.of(parts, prompt)
    source = Template(parts, texts.before, texts.after)
    # The reply is tokenized after the end of the prompt, as its first token depends on that.
    target = Template(parts, texts.after + texts.lead)
    frames = {"source": source.frame, "target": Frame(after=(texts.end,))}
    special = replace(_for_writing(parts, texts.end), start=texts.end, **frames)  # type: ignore[arg-type]
    return Framing([source, target], special)


def _for_encoder_decoder(parts: PublishedParts, languages: Sequence[str], prompt: str) -> Framing:
    before, _, after = prompt.partition(SOURCE_FIELD)
    codes, end = Abilities(parts).codes, end_id(parts)

    def code_id(language: str) -> int:
        """A parent may lack a code, until the vocab stage adds it."""
        assert codes
        return parts.ids.get(codes.find(language) or "", NO_TOKEN)

    def with_code(frame: Frame, language: str) -> Frame:
        """The tokenizer has framed the text with its default language's code."""
        sides = frame.before, frame.after
        is_code = parts.control_ids - {end}
        return Frame(*(tuple(code_id(language) if x in is_code else x for x in s) for s in sides))

    if codes and codes.style.is_in_frames:
        templates = [Template(parts, before, after, {}), Template(parts, options={})]
        source, target = map(with_code, (each.frame for each in templates), languages)
    else:
        templates = [
            Template(parts, before, after, {}),
            Template(parts, options={"is_target": True}),
        ]
        source, target = (each.frame for each in templates)
    # mBART-25 ends a target with its language's code, and starts the decoder with that too.
    starts = (*target.after[1:], vars(parts.config).get("decoder_start_token_id"), end)
    start = next(each for each in starts if each is not None)
    target = replace(target, after=target.after or (end,))
    special = replace(_for_writing(parts, end), source=source, target=target, start=start)
    return Framing(templates, special)


def framing_of(parts: PublishedParts, config: PublishedTokenizerConfig) -> Framing:
    if config.languages and parts.architecture == "causal":
        return _for_causal_translator(parts, config.prompt)
    if config.languages:
        return _for_encoder_decoder(parts, config.languages, config.prompt)
    if parts.architecture == "encoder":
        return Framing([Template(parts)], _for_encoder(parts))
    return Framing([Template(parts)], _for_writing(parts, end_id(parts)))
