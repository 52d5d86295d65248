"""Fine-tunes a published model from raw rows with seqcore alone, as a job's worker does."""

from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
import torch
from safetensors.torch import save_file

import families
from seqcore.backends import backend_of
from seqcore.backends.transformers.adoption import as_model_folder
from seqcore.backends.transformers.settings import translating
from seqcore.inference.model_folder import read_processor, read_settings, write_folder
from seqcore.inference.text_processor import LABELS_FILE, TextProcessor, write_labels
from seqcore.tasks import TASKS
from seqcore.text.columns import Words, text_array
from seqcore.tokenizers.growth import count_unspelled
from seqcore.tokenizers.published.growth import grow_published
from seqcore.tokenizers.published.tokenizer import load_published, parts_of


@contextmanager
def _parent(folder):
    if (folder / "model.json").exists():
        yield folder
    else:
        with as_model_folder(folder) as adopted:
            yield adopted


def start(folder, scratch, task, rows, languages=("en", "fr"), dtype=torch.float32, **network):
    """Return a model that is ready to train on the rows. Its tokenizer is written to `scratch`."""
    texts = rows[:-1] if task in ("classify", "tag") else rows
    labels = " ".join(rows[-1]).split() if task == "tag" else rows[-1] * (task == "classify")
    with _parent(folder) as parent:
        settings = read_settings(parent)
        [tokenizer, *_] = read_processor(parent, settings).tokenizers
        config = settings.tokenizer
        if task == "translate":
            config = translating(parts_of(tokenizer), languages, None)
        sides = load_published(parent / "tokenizer-0", config, len(texts))
        counted = (
            count_unspelled(x, Words.split(text_array(y)))[0]
            for x, y in zip(sides, texts, strict=True)
        )
        lacking = pa.concat_tables(counted)["token"].unique().to_pylist()
        scratch.mkdir(exist_ok=True)
        grow_published(
            parent / "tokenizer-0",
            scratch / "tokenizer",
            lacking,
            [config.languages] if config.languages else [],
        )
        settings = replace(
            settings,
            task=task,
            languages=languages[: len(texts)],
            tokenizer=config,
            model=replace(settings.network, **network),
            max_length=40,
        )
        sides = load_published(scratch / "tokenizer", config, len(texts))
        torch.manual_seed(0)
        processor = TextProcessor(sides, sorted(set(labels)))
        model = TASKS[task].new_model(settings, processor, families.CPU)
        backend_of(settings).start_from(model, parent, dtype)
    return model


def save(model, weights, scratch):
    save_file(weights, scratch / "weights")
    if labels := model.processor.labels and scratch / LABELS_FILE:
        write_labels(labels, model.processor.labels)
    (folder := scratch / "model").mkdir()
    write_folder(
        folder, model.settings, [scratch / "tokenizer"], scratch / "weights", {}, labels or None
    )
    return folder
