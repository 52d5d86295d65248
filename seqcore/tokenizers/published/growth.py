"""Grows a published tokenizer by characters and language codes, as files that Transformers loads.

Transformers' own `add_tokens` would cut words at each new character, and put spaces there.
"""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seqcore.base.errors import UnusableModelError
from seqcore.text.directions import Direction
from seqcore.tokenizers.new_pieces import add_to_definition, add_to_sentencepiece, word_piece_forms
from seqcore.tokenizers.published.abilities import Abilities
from seqcore.tokenizers.published.library import (
    CONFIG_FILE,
    GENERATION_FILE,
    TOKENIZER_SETTINGS_FILE,
    PublishedParts,
    quiet_transformers,
    read_json,
    update_json,
)
from seqcore.tokenizers.published.tokenizer import vocabulary_of
from seqcore.tokenizers.vocabulary import VOCABULARY_FILE


def _write_json(path: Path, document: object) -> None:
    path.write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")


def _add_to_table(folder: Path, parts: PublishedParts, tokens: Sequence[str]) -> None:
    """Extend a tokenizer that has a table of ids, and move the tokens that must stay behind it.

    Those are M2M-100's language codes, and Marian's <pad>, which CTranslate2 expects last.
    """
    new = [each for each in tokens if each not in parts.ids]
    is_listed = (listed := folder / "vocab.txt").exists()
    table = read_json(folder / "vocab.json")
    first = len(listed.read_bytes().splitlines()) if is_listed else len(table)
    if not is_listed and parts.tokenizer.pad_token_id == first - 1:
        first -= 1

    def moved(index: int) -> int:
        return index + len(new) * (index >= first)

    if is_listed:
        listed.write_bytes(listed.read_bytes() + "".join(f"{x}\n" for x in new).encode())
    else:
        ids = {token: moved(index) for token, index in table.items()}
        ids |= {token: index for index, token in enumerate(new, first)}
        _write_json(folder / "vocab.json", dict(sorted(ids.items(), key=lambda each: each[1])))
    (folder / "added_tokens.json").unlink(missing_ok=True)  # The settings have them too.
    added = read_json(folder / TOKENIZER_SETTINGS_FILE).get("added_tokens_decoder", {})
    renumbered = {moved(int(index)): token for index, token in added.items()}
    update_json(folder / TOKENIZER_SETTINGS_FILE, {"added_tokens_decoder": renumbered})


def _add_pieces(folder: Path, parts: PublishedParts, pieces: Sequence[str]) -> None:
    if (path := folder / "tokenizer.json").exists():
        add_to_definition(definition := read_json(path), pieces)
        _write_json(path, definition)
        return
    for each in (models := [*folder.glob("*.spm"), *folder.glob("*.model")]):
        each.write_bytes(
            add_to_sentencepiece(each.read_bytes(), [x for x in pieces if len(x) == 1])
        )
    if not models and getattr(parts.tokenizer, "subword_tokenizer_type", "") != "character":
        pieces = word_piece_forms(pieces, parts.ids)
    if any(folder.glob("vocab.*")):
        _add_to_table(folder, parts, pieces)


def _with_moved_ids(value: Any, old: PublishedParts, new: PublishedParts) -> Any:
    if isinstance(value, list):
        return [_with_moved_ids(each, old, new) for each in value]
    is_id = isinstance(value, int) and 0 <= value < len(old.tokens)
    return new.ids[old.tokens[value]] if is_id and old.tokens[value] in new.ids else value


def _update_settings(path: Path, old: PublishedParts, new: PublishedParts) -> None:
    if stated := read_json(path):
        has_ids = (key for key in stated if key.endswith(("_token_id", "_ids", "suppress_tokens")))
        changes = {key: _with_moved_ids(stated[key], old, new) for key in has_ids}
        if path.name == CONFIG_FILE:
            size = old.config.get_text_config().vocab_size + len(new.tokens) - len(old.tokens)
            sized = {"vocab_size", *({"decoder_vocab_size"} & set(stated))}
            changes |= dict.fromkeys(sized, max(size, len(new.tokens)))
        update_json(path, changes)


def grow_published(
    source: Path, folder: Path, characters: Sequence[str], directions: Sequence[Direction]
) -> list[str]:
    """Write the tokenizer in `source` to `folder`, with what it lacks. Return the new tokens."""
    old = PublishedParts.read(source)
    abilities = Abilities(old)
    missing = (code for each in directions for code in abilities.missing_codes(each).values())
    codes = list(dict.fromkeys(missing))
    are_special = bool(abilities.codes and abilities.codes.style.is_in_frames)
    folder.mkdir()
    for name in (CONFIG_FILE, GENERATION_FILE):
        if (source / name).exists():
            shutil.copyfile(source / name, folder / name)
    with quiet_transformers():
        old.tokenizer.save_pretrained(folder)
        _add_pieces(folder, old, [*characters, *([] if are_special else codes)])
        if codes and are_special:
            tokenizer = PublishedParts.read(folder).tokenizer
            tokenizer.add_special_tokens({"extra_special_tokens": codes}, False)
            tokenizer.save_pretrained(folder)
    # Transformers notes where it loaded the tokenizer from, which would change the folder's digest.
    stated = read_json(folder / TOKENIZER_SETTINGS_FILE)
    portable = {k: v for k, v in stated.items() if not k.endswith(("_file", "name_or_path"))}
    _write_json(folder / TOKENIZER_SETTINGS_FILE, portable)
    new = PublishedParts.read(folder)
    if not set(old.ids) <= set(new.ids):
        raise UnusableModelError(
            "Its tokenizer cannot grow. Set tokenizer.from to keep it as it is."
        )
    for name in (CONFIG_FILE, GENERATION_FILE):
        _update_settings(folder / name, old, new)
    vocabulary_of(new).save(folder / VOCABULARY_FILE)
    return [token for token in new.tokens if token not in old.ids and token in new.ids]
