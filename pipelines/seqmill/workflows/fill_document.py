"""Translates what a PO or XLIFF file lacks."""

import logging
from typing import Any

from seqcore.base.errors import InputError
from seqcore.inference.model_folder import UNKNOWN_LANGUAGE
from seqcore.inference.translator import Translator
from seqcore.text.languages import closeness
from seqmill.base.progress import counting_rows
from seqmill.documents.interface import Document
from seqmill.sources.base.interface import naming_file

log = logging.getLogger(__name__)


def fill_document(
    name: str, document: Document, model: Translator, search: dict[str, Any]
) -> bytes:
    """Return the filled file, and report each entry that was repaired or left empty."""
    own = model.settings.languages
    for stated, language in zip(document.languages, own, strict=True):
        if stated and language != UNKNOWN_LANGUAGE and not closeness(language, stated):
            raise InputError(
                f"{name} is for {stated}, but the model is set to translate {' to '.join(own)}. "
                "Check --from and --to, use another "
                "model, or correct the file's languages."
            )
    direction = tuple(stated or x for stated, x in zip(document.languages, own, strict=True))
    with naming_file(name):
        gaps, fill = document.gaps(direction)
    lines, search = list(dict.fromkeys(gap.line for gap in gaps)), {**search, "keep_codes": True}
    with counting_rows("translate", len(lines)):
        results = dict(zip(lines, model.best(lines, **search), strict=True))
    filled, warnings = fill([results[gap.line].text for gap in gaps]), []
    for index, gap in enumerate(gaps):
        why = filled.unfilled.get(index)
        if warning := f"left empty: {why}." if why else results[gap.line].warning:
            warnings.append(f"{name}:{gap.line_number}: {gap.shown(warning)}")
    for warning in dict.fromkeys(warnings):
        log.warning("%s", warning)
    count = len(gaps) - len(filled.unfilled)
    log.info("Translated %d text(s) of %s, and marked them for review.", count, name)
    return filled.content
