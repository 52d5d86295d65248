"""Looks at a user's files, and writes a job that suits them and this machine."""

import logging
import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from seqcore.base.errors import ConfigError, InputError
from seqcore.base.paths import File, local_target, write_atomically
from seqcore.inference.model_folder import SETTINGS_FILE
from seqmill.base.addresses import is_hub_name, is_registered, is_url, local_path
from seqmill.base.json_values import JsonDict
from seqmill.base.progress import working
from seqmill.cluster.ray_internals import usable_cpus
from seqmill.config.job_file import load_job
from seqmill.workflows.init import sizing
from seqmill.workflows.init.corpora import find_corpora, named_globs, with_encoding_hint
from seqmill.workflows.init.job_sources import (
    DraftSource,
    choose_languages,
    choose_task,
    draft_source,
)
from seqmill.workflows.init.job_text import Table, count_of, describe_directions, job_text
from seqmill.workflows.init.parent_directions import ParentDirections
from seqmill.workflows.init.splits import Splits, by_split, held_out, missing_sets, split_warnings

log = logging.getLogger(__name__)

_FEW_ROWS = 100_000  # With fewer, a published model nearly always beats a new one.
_CPU_HOLDOUT = 200  # A published model translates slowly on a CPU.
_USUAL_UNTRANSLATED_SHARE = 0.25
_COUNTED = {
    "lm": 'This makes an n-gram model, which is quick. For a network, set model.kind = "lstm".',
    "tag": "This makes a hidden Markov tagger, which is quick. A BERT in model.from tags better.",
}


def _this_machine() -> sizing.Machine:
    import torch  # Slow to import.

    return sizing.Machine(usable_cpus(), torch.cuda.device_count())


def _directions(training: Sequence[DraftSource], languages: Sequence[str]) -> list[tuple[str, str]]:
    """Each source is trained from its first language into its others."""
    pairs = ((each.languages[0], other) for each in training for other in each.languages[1:])
    return sorted(set(pairs), key=lambda pair: tuple(map(languages.index, pair)))


def _top_table(
    name: str, task: str, languages: Sequence[str], directions: list[tuple[str, str]]
) -> Table:
    keys: JsonDict = {"name": name, "task": task, "languages": languages}
    text = "`seqmill run` trains this job, and registers its model under this name."
    if task == "translate":
        del keys["task"]
        if directions != [(languages[0], other) for other in languages[1:]]:
            keys["directions"] = directions
        ways = describe_directions(directions)
        text += f" It translates {ways}. For another choice, use `seqmill init --languages`."
    return Table("", text, keys)


def _data_table(splits: Splits, show: str, is_slow_to_score: bool) -> Table:
    text = f"Paths start at this file's folder. `{show} rows` prints the rows as read."
    if sets := held_out(splits):
        text += f" Rows for {' and '.join(sets)} are held out from the first source."
    is_large = next(x for x in splits["train"] if x.is_used).corpus.rows >= 10 * _CPU_HOLDOUT
    return Table(
        "data", text, {"holdout": _CPU_HOLDOUT} if sets and is_slow_to_score and is_large else {}
    )


def _parent_tables(parent: str, task: str, folder: Path, can_be_scored: bool) -> Iterator[Table]:
    is_named = is_registered(parent) or is_url(parent) or is_hub_name(parent, Path.cwd())
    path = None if is_named else local_path(parent).absolute()
    if path and not path.is_dir():
        raise InputError(f"--from {parent} is no folder, Hub name or models:/ address.")
    address = os.path.relpath(path, folder) if path else parent
    is_published = not (path / SETTINGS_FILE).exists() if path else is_hub_name(parent)
    if is_published and task in ("translate", "lm"):
        text = "LoRA trains small adapters. Without it all weights train, which needs more memory."
        yield Table("model", text, {"from": address, "lora": 16})
    else:
        yield Table("model", "The model to fine-tune.", {"from": address})
    if task == "translate" and can_be_scored:
        text = "A version becomes the champion only if it beats this model and any champion."
        yield Table("gate", text, {"against": address})


def _model_tables(
    training: Sequence[DraftSource],
    task: str,
    parent: str | None,
    machine: sizing.Machine,
    has_valid_set: bool,
) -> Iterator[Table]:
    if task in _COUNTED and not parent:
        yield Table("model", _COUNTED[task], {})
        return
    uses = [(x, x.corpus.rows * max(len(x.columns) - 1, 1)) for x in training]
    rows = sum(count for _, count in uses)
    size = sum(
        count * x.corpus.files[0].length_ratio * min(each.mean_bytes for _, each in x.columns)
        for x, count in uses
    )
    tokens = size / sizing.BYTES_PER_TOKEN
    corpus = f"{count_of(rows, is_estimate=True)} on {machine}"
    if parent:
        chosen = sizing.for_fine_tuning(tokens, machine)
    else:
        chosen = sizing.for_new_model(rows, tokens, machine, task == "translate")
        yield Table("tokenizer", "The number of subwords.", chosen.tables["tokenizer"])
        text = f"A size for {corpus}."
        if rows < _FEW_ROWS:
            text += " With so few rows, a published model does far better: see `init --from`."
        yield Table("model", text, chosen.tables["model"])
    text = f"About {chosen.epochs:.2g} epochs." if chosen.epochs < 99 else "Many epochs."
    if chosen.is_cut_short:
        text += f" The corpus deserves more, but that would take long on {machine}."
    if has_valid_set:
        text += " The run says at its end if it was too short or too long."
    yield Table("train", text, chosen.tables["train"])


def _suggestions(show: str) -> Iterator[Table]:
    text = "For text from the web, turn on the stricter rules:"
    yield Table("filter", text, {"preset": "web"}, is_commented_out=True)
    text = "To drop pairs that are not translations, add a score."
    text += f" Choose its `min` from `{show} histograms`."
    yield Table("scores.fit", text, {"kind": "alignment", "min": 0.35}, is_commented_out=True)


def _source_warnings(sources: Sequence[DraftSource]) -> Iterator[str]:
    for each in sources:
        if each.problem:
            left_out = f"{each.corpus.shown} is left out. " * (not each.is_used)
            yield left_out + with_encoding_hint(each.problem)
        lost, kept = each.corpus.untranslated_rows, each.corpus.rows
        if each.is_used and lost > _USUAL_UNTRANSLATED_SHARE * (lost + kept):
            yield (
                f"{each.corpus.shown} has only one side in {count_of(lost, is_estimate=True)}, "
                f"which leaves {count_of(kept, is_estimate=True)}."
            )


def _default_name(folder: Path, task: str, languages: Sequence[str]) -> str:
    stem = re.sub(r"\W+", "-", folder.name).strip("-")[:40] or "model"
    ending = "-".join(languages) if len(languages) <= 3 else f"{languages[0]}-many"
    return f"{stem}-{ending if task == 'translate' else task}"


def _require_loadable(text: str) -> None:
    """Refuse a name or languages that a job cannot have, before any file is written."""
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "job.toml")).write_text(text, encoding="utf-8")
        try:
            load_job(file)
        except InputError as error:
            raise InputError(str(error).removeprefix(str(file)).lstrip(":0123456789 ")) from None


@working("init")
def init(
    files: Sequence[File],
    output: File = "job.toml",
    *,
    languages: Sequence[str] | None = None,
    name: str | None = None,
    parent: str | None = None,
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> JsonDict:
    """Write a commented job for the files, and return what `seqmill init --json` prints."""
    target = local_target(output).absolute()
    if target.suffix.lower() != ".toml":
        raise InputError(f"{output} is no name for a job file. Name one such as job.toml.")
    if target.exists() and not overwrite:
        raise InputError(f"{output} exists. Name another file with -o, or add --overwrite.")
    try:
        "".encode(encoding)
    except LookupError:
        raise ConfigError("--encoding", f'is "{encoding}"; use a name such as cp1252') from None
    corpora, folder = find_corpora(files, encoding), target.parent
    task = choose_task(corpora, languages)
    published = ParentDirections.read(parent if task == "translate" else None)
    languages = list(languages or published.in_its_order(choose_languages(corpora, task)))
    sources = [draft_source(each, task, languages, folder) for each in corpora]
    if not any(each.is_used for each in sources):
        raise InputError(f"{sources[0].corpus.shown}: {sources[0].problem} Check --languages.")
    splits, machine = by_split(sources), _this_machine()
    training = [each for each in splits["train"] if each.is_used]
    name = name or _default_name(folder, task, languages)
    show = f"seqmill show {shlex.quote(target.name)}"
    tables = [_data_table(splits, show, is_slow_to_score=bool(parent) and not machine.gpus)]
    directions = _directions(training, languages) if task == "translate" else []
    lacking = list(filter(published.lacks, directions))
    has_valid_set = "valid" not in missing_sets(splits)
    if parent:
        tables += _parent_tables(parent, task, folder, can_be_scored=has_valid_set and not lacking)
    tables += _model_tables(training, task, parent, machine, has_valid_set)
    tables += _suggestions(show) if task == "translate" else ()
    top = _top_table(name, task, languages, directions)
    text = job_text(top, splits, tables, folder, named_globs(files, folder))
    _require_loadable(text)
    write_atomically(target, [text.encode()], overwrite)
    warnings = [*_source_warnings(sources), *split_warnings(splits)]
    warnings += filter(None, [published.problem])
    if lacking:
        warnings.append(
            f"{parent} does not translate {describe_directions(lacking)} yet, so it will learn "
            "slowly, and the job has no gate. Check --languages, or choose another model."
        )
    for warning in warnings:
        log.warning("%s", warning)
    return {
        "path": os.fspath(output),
        "name": name,
        "task": task,
        "languages": languages,
        "directions": list(map(list, directions)),
        "rows": sum(each.corpus.rows for each in training),
        "valid": [each.keys["path"] for each in splits.get("valid", ())],
        "test": [each.keys["path"] for each in splits.get("test", ())],
        "held_out": held_out(splits),
        "warnings": warnings,
    }
