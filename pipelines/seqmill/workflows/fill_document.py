"""Translates what a PO or XLIFF file lacks."""

import logging
from typing import Any

from seqcore.base.errors import InputError
from seqcore.inference.model_folder import UNKNOWN_LANGUAGE
from seqcore.inference.translator import Translator
from seqcore.text.languages import closeness
from seqmill.documents.interface import Document
from seqmill.documents.layout import Layout

log = logging.getLogger(__name__)


def fill_document(
    name: str, document: Document, model: Translator, search: dict[str, Any]
) -> bytes:
    """Return the filled file, and report each entry that was repaired or left empty."""
    own = model.settings.languages
    for stated, language in zip(document.languages, own, strict=True):
        if stated and language != UNKNOWN_LANGUAGE and not closeness(language, stated):
            raise InputError(
                f"{name} is for {stated}, and the model translates {' to '.join(own)}. Use another "
                "model, or correct the file's languages."
            )
    direction = tuple(stated or x for stated, x in zip(document.languages, own, strict=True))
    gaps = document.gaps(direction)
    layouts = [Layout.of(gap.text) for gap in gaps]
    lines = list(dict.fromkeys(each.line for each in layouts))
    search = {**search, "keep_codes": True}
    results = dict(zip(lines, model.best(lines, **search), strict=True))
    filled = document.filled(direction, [x.restored(results[x.line].text) for x in layouts])
    warnings = [
        (
            gap.line,
            f"left empty: {why}." if (why := filled.unfilled.get(gap)) else results[x.line].warning,
        )
        for gap, x in zip(gaps, layouts, strict=True)
    ]
    for line, warning in dict.fromkeys(each for each in warnings if each[1]):
        log.warning("%s:%d: %s", name, line, warning)
    count = sum(gap not in filled.unfilled for gap in gaps)
    log.info("Translated %d text(s) of %s, and marked them for review.", count, name)
    return filled.content
