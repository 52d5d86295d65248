"""The arguments of every command. This module imports nothing heavy, so that --help is quick.

To add a command, declare its arguments here, write its function in `commands/`, and list that
function in `dispatch.COMMANDS`.
"""

import argparse
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from typing import Any

from seqmill.config.stages import TARGETS
from seqmill.version import VERSION

VIEWS = ("rows", "dropped", "scores", "histograms", "funnel", "line", "vocab", "ngrams", "shards")
MODEL_FORMATS = ("ctranslate2", "transformers", "arpa", "word2vec")
_DEMO_FOLDER = "seqmill-demo"
_REGISTERED_MODEL = "models:/NAME/VERSION, models:/NAME/latest or models:/NAME@ALIAS"
_ADDRESS_HELP = "the cluster, such as http://HOST:8265 (default: RAY_API_SERVER_ADDRESS)"


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"use a whole number from 1 up, not {text!r}")
    return int(text)


class _Command:
    """One command's parser, with a method for each kind of argument that commands share."""

    def __init__(self, parser: ArgumentParser) -> None:
        self.add = parser.add_argument

    def flag(self, name: str, help: str) -> None:
        self.add(name, action="store_true", help=help)

    def count(self, name: str, help: str, default: int | None = None) -> None:
        self.add(name, type=_positive, default=default, metavar="N", help=help)

    def repeatable(self, name: str, metavar: str, help: str) -> None:
        self.add(name, action="append", default=[], metavar=metavar, help=f"{help}; repeatable")

    def overrides(self) -> None:
        example = "overrides a key of the job, such as train.steps=200"
        self.add("overrides", nargs="*", default=[], metavar="KEY=VALUE", help=example)

    def direction(self, target_flag: str = "--to") -> None:
        for flag, side in (("--from", "source"), (target_flag, "target")):
            summary = f"the {side} language, for a model that has several"
            self.add(flag, dest=f"{side}_language", metavar="L", help=summary)
        self.add("--prompt", help="for a published model: its prompt, with {source} for the text")

    def job(self) -> None:
        self.add("job", metavar="JOB", help="a TOML job file")

    def until(self) -> None:
        self.add("--until", choices=TARGETS, help="only this stage and the stages that it needs")


_NewCommand = Callable[..., _Command]


def _add_run_commands(command: _NewCommand) -> None:
    demo = command("demo", "write a small generated corpus and its job, and run it")
    demo.add("folder", nargs="?", default=_DEMO_FOLDER, metavar="DIR", help="where to write them")
    demo.overrides()

    tutorial = command("tutorial", "write the generated files that the tutorial uses", False)
    tutorial.add("folder", nargs="?", default="bikes", metavar="DIR", help="default: bikes")

    init = command("init", "look at your files, and write a job for them")
    init.add("files", nargs="+", metavar="FILE", help="a corpus file, a glob or a URL")
    init.add("-o", "--output", metavar="FILE", default="job.toml", help="default: job.toml")
    languages = "such as en,de, the source first (default: those of the files)"
    init.add("--languages", metavar="L,L", help=languages)
    parent = "fine-tune this model: a Hub name, a folder or a models:/ address"
    init.add("--from", dest="parent", metavar="MODEL", help=parent)
    init.add("--name", help="the model's name (default: from the folder and the languages)")
    init.add("--encoding", default="utf-8", help="the files' encoding (default: utf-8)")
    init.flag("--overwrite", "replace the job file if it exists")

    run = command("run", "run the stages of a job that are not in the store yet")
    plan = command("plan", "say what `run` would compute, and why")
    for each in (run, plan):
        each.job()
        each.overrides()
        each.until()


def _add_cluster_commands(command: _NewCommand) -> None:
    submit = command("submit", "run a job on a Ray cluster")
    sweep = command("sweep", "try a job with many settings, and register the best model")
    for each in (submit, sweep):
        each.job()
        each.overrides()
        each.flag("--wait", "follow the submitted job until it ends")
        each.flag("--no-upload", "upload no corpus: the job's paths are paths on the cluster")
    submit.until()
    values = "A,B,C or [A,B,C]; with --trials also LOW..HIGH or log:LOW..HIGH"
    sweep.add("--vary", action="append", required=True, metavar="KEY=VALUES", help=values)
    sweep.count("--trials", "run N random trials instead of the whole grid")
    sweep.add("--metric", help="the validation score that ranks trials (default: train.best_by)")
    sweep.count("--parallel", "how many trials run at once (default: as many as fit)")
    sweep.flag("--no-early-stop", "run every trial to its end")
    sweep.add("--address", metavar="URL", help="submit the sweep to this cluster")

    jobs = command("jobs", "list, inspect or stop submitted jobs")
    jobs.add("action", choices=("list", "status", "logs", "stop"))
    jobs.add("id", nargs="?", metavar="ID", help="a job's id, as `jobs list` shows it")
    jobs.flag("--follow", "for logs: keep printing until the job ends")
    jobs.count("--limit", "for list: how many jobs to show (default: 20)", default=20)

    doctor = command("doctor", "check every node's versions, store, tracker and GPUs")
    for each in (submit, jobs, doctor):
        each.add("--address", metavar="URL", help=_ADDRESS_HELP)


def _add_data_commands(command: _NewCommand) -> None:
    show = command("show", "print a job's data, what its filter drops, or what became of a line")
    show.job()
    show.add("view", metavar="|".join(VIEWS), help="what to print; `line` takes FILE:LINE")
    show.overrides()
    show.add("--split", default="train", help="for rows: train, valid, test or a set's name")
    show.add("--reason", help="for dropped: only the rows with this reason")
    show.add("--side", type=int, default=0, help="for vocab and ngrams: the side, counted from 0")
    show.add("--order", type=int, default=1, help="for ngrams: their length")
    show.count("--limit", "print at most N rows (default: 20 on a terminal, otherwise all)")

    export = command("export", "write a job's filtered rows, or a model, for other tools")
    export.add("source", metavar="JOB|MODEL", help=f"a job; a model for {', '.join(MODEL_FORMATS)}")
    export.overrides()
    export.add("--to", choices=("parquet", "text", "datasets", *MODEL_FORMATS), required=True)
    output = "the folder to fill, or the file to write for arpa and word2vec"
    export.add("-o", "--output", metavar="PATH", required=True, help=output)
    export.add("--precision", choices=("fp32", "int8"), help="for ctranslate2 (default: fp32)")
    export.count("--beam", "for ctranslate2: the beam's width to save with it")
    export.add("--length-penalty", type=float, help="for ctranslate2: the penalty to save with it")
    export.add("--protect", action=BooleanOptionalAction, help="for ctranslate2: copy numbers too")
    export.add("--glossary", metavar="FILE", help="for ctranslate2: the terms to save with it")
    export.direction("--into")
    export.flag("--overwrite", "replace files of the same names")

    gc = command("gc", "delete from the store what no job's last run or registered model needs")
    gc.flag("--dry-run", "only say what would be deleted")
    gc.repeatable("--forget", "NAME", "also delete what this job's last run needs")
    recent = "keep what any run of the last N days needs"
    gc.add("--keep-days", type=float, default=0, metavar="N", help=recent)


def _add_translate_arguments(translate: _Command) -> None:
    translate.add(
        "files", nargs="*", metavar="FILE", help="plain lines, or one PO or XLIFF file to fill in"
    )
    translate.add("-o", "--output", metavar="PATH", help="for files: write here, not to stdout")
    translate.direction()
    translate.flag("--overwrite", "replace an earlier output")
    translate.add("--address", metavar="URL", help="for files: a cluster to submit them to")
    translate.add("--encoding", default="utf-8", help="of files and glossary (default: utf-8)")
    translate.count("--chunk-lines", "for files: usual lines per task (up to 5000)", default=5000)
    translate.count("--beam", "the beam's width; 1 is greedy (default: the job's decode.beam)")
    translate.add("--length-penalty", type=float, help="a higher value favours longer outputs")
    translate.count("--n-best", "print the N best translations, as line number, score and text")
    translate.count("--batch-size", "how many sentences are searched at once")
    translate.count("--max-tokens", "the most tokens in a translation")
    translate.flag("--exact", "use exact search, which finds the likeliest of all outputs")
    translate.repeatable("--ensemble", "MODEL", "average with this model too")
    codes = "keep placeholders, tags, addresses, capitals and emoji (default: the model's setting)"
    translate.add("--keep-codes", action=BooleanOptionalAction, help=codes)
    numbers = "copy numbers unchanged too (default: the job's decode.protect)"
    translate.add("--protect", action=BooleanOptionalAction, help=numbers)
    translate.add("--glossary", metavar="FILE", help="terms to enforce, as TSV, CSV, XLSX or TMX")
    splitting = "translate each sentence alone (default: on, unless trained on paragraphs)"
    translate.add("--split-sentences", action=BooleanOptionalAction, help=splitting)
    translate.count("--split-over", "split lines of more than N tokens (default: max_length)")
    translate.add("--attention", metavar="FILE", help="write attention weights as JSON Lines")
    pictures = "draw attention weights: map.png for line 1, map-2.png for line 2, and so on"
    translate.add("--heat-map", metavar="FILE", help=pictures)


def _add_model_commands(command: _NewCommand) -> None:
    def with_model(name: str, summary: str, has_json: bool = True) -> _Command:
        added = command(name, summary, has_json)
        added.add(
            "model",
            metavar="MODEL",
            help=f"a folder, a Hub name, an ARPA file, {_REGISTERED_MODEL}",
        )
        return added

    translate = with_model(
        "translate", "translate lines, or fill in a PO or XLIFF file", has_json=False
    )
    _add_translate_arguments(translate)

    score = with_model("score", "print the perplexity of stdin's lines")
    score.flag("--each-line", "print each line's log-probability, tokens and unknown tokens")
    score.flag("--separately", "score each line without the lines before it as context")

    predict = with_model("predict", "print labels, tags, or the likeliest next tokens")
    fill = with_model("fill", "put a token in each <mask>, [MASK] or ___")
    for each in (predict, fill):
        each.add("text", nargs="?", metavar="TEXT", help="one line to use instead of stdin")
    predict.count("--top", "how many labels or tokens to print (default: 5 tokens)")
    fill.count("--top", "list the best N tokens for each blank")

    neighbours = with_model("neighbours", "print the words whose vectors are nearest")
    neighbours.add("words", nargs="+", metavar="WORD", help="several words' vectors are added up")
    neighbours.repeatable("--minus", "WORD", "subtract this word's vector")
    neighbours.count("--top", "how many words to print (default: 10)")

    with_model("tokenize", "print stdin's lines as a language model's tokens", has_json=False)

    generate = with_model("generate", "continue a text with a language model", has_json=False)
    generate.add("prefix", nargs="?", default="", metavar="PREFIX", help="the text to continue")
    generate.count("--max-tokens", "the most tokens to add (default: 100)")
    generate.count("--beam", "the beam's width (default: 1, which is greedy)")
    generate.add("--temperature", type=float, help="sample; lower is less random (default: 1)")
    generate.add("--top-k", type=_positive, metavar="K", help="sample from the K likeliest tokens")
    generate.add("--top-p", type=float, metavar="P", help="sample from the top P of probability")
    generate.add("--seed", type=int, help="sample with this seed (default: 1)")
    generate.count("--lines", "generate up to N lines (default: 1)", default=1)
    for each in (score, predict, generate):
        each.add("--label", help="the label to condition on, if the language model has labels")


def _add_report_commands(command: _NewCommand) -> None:
    evaluate = command("evaluate", "score a translator, or any system's output, against references")
    evaluate.add("model", nargs="?", metavar="MODEL", help="the model that translates --source")
    evaluate.add("--hyp", metavar="FILE", help="the output to score, or - for stdin")
    references = "one or more files of reference translations"
    evaluate.add(
        "--ref", action="extend", nargs="+", required=True, metavar="FILE", help=references
    )
    evaluate.add("--source", metavar="FILE", help="the source text")
    evaluate.direction()
    evaluate.add("--language", metavar="L", help="the references' language, such as de or zh")
    lowercase = "ignore case (default: only if the model lowercases)"
    evaluate.add("--lowercase", action=BooleanOptionalAction, help=lowercase)
    evaluate.add("--tokenizer", help="sacreBLEU's tokenizer for BLEU (default: by language)")
    evaluate.add("--no-ter", dest="ter", action="store_false", help="skip TER, which is slowest")
    evaluate.flag("--chrf-plus-plus", "also compute chrF++")
    evaluate.repeatable("--metric", "NAME=MODULE:FUNCTION", "also compute a metric of your own")
    evaluate.count("--beam", "the model's beam width (default: its job's decode.beam)")
    evaluate.add("--encoding", default="utf-8", help="the files' encoding (default: utf-8)")

    run = f"an MLflow run id, {_REGISTERED_MODEL}"
    compare = command("compare", "say what changed between two runs, and whether it is significant")
    compare.add("before", metavar="RUN", help=f"the baseline: {run}")
    compare.add("after", metavar="RUN", help="the run to compare with the baseline")
    compare.add("-o", "--output", metavar="FILE", help="also write an HTML page")

    report = command("report", "write a run's HTML page")
    report.add("run", metavar="RUN", help=run)
    report.add("-o", "--output", metavar="FILE", default="report.html", help="default: report.html")

    lineage = command("lineage", "list the files, settings and code behind a registered model")
    lineage.add("model", metavar="MODEL", help=_REGISTERED_MODEL)
    lineage.add("-o", "--output", metavar="FILE", help="write a job file that remakes the model")
    lineage.flag("--overwrite", "replace that job file if it exists")

    runs = command("runs", "list the runs, the newest first, with their steps and scores")
    runs.add("name", nargs="?", metavar="NAME", help="only the runs of the job with this name")
    runs.count("--limit", "list at most N runs (default: 20 on a terminal, otherwise all)")

    models = command("models", "list the registered models, with their scores")
    trained_on = "only models trained on this file, folder, URL or SHA-256"
    models.add("--trained-on", metavar="FILE", help=trained_on)

    ui = command("ui", "serve MLflow's web page for the store, to this machine", has_json=False)
    ui.add("--port", type=_positive, default=5000, help="the port to serve on (default: 5000)")


def parsers() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    """Return the top-level parser, and each command's parser by its name."""
    top = ArgumentParser(
        prog="seqmill",
        description="From raw corpora to a trained, measured, registered sequence model.",
        epilog="Start with `seqmill demo` or `seqmill init`. Each command has its own --help.",
    )
    top.add_argument("--version", action="version", version=f"seqmill {VERSION}")
    subparsers = top.add_subparsers(metavar="COMMAND", required=True)

    def bare_command(name: str, summary: str) -> _Command:
        parser = subparsers.add_parser(name, help=summary, description=summary)
        parser.set_defaults(command=name, verbose=False)
        return _Command(parser)

    def command(name: str, summary: str, has_json: bool = True) -> _Command:
        added = bare_command(name, summary)
        store = "a folder or s3://BUCKET/PREFIX (default: SEQMILL_STORE, or else .seqmill)"
        added.add("--store", help=store)
        added.flag("--verbose", "show Ray's and MLflow's logs")
        if has_json:
            added.flag("--json", "print JSON")
        return added

    _add_run_commands(command)
    _add_cluster_commands(command)
    _add_data_commands(command)
    _add_model_commands(command)
    _add_report_commands(command)
    bare_command("schema", "print a JSON Schema of job files, for editors")
    completion = bare_command("completion", "print a script that completes commands in a shell")
    completion.add("shell", choices=("bash", "zsh"))
    return top, dict(subparsers.choices)


def _sort_show_arguments(options: Namespace, parser: ArgumentParser) -> None:
    """Tell the view and its FILE:LINE from the overrides, which may come before or after them."""
    words = [options.view, *options.overrides]
    options.view = next((word for word in words if "=" not in word), None)
    if options.view not in VIEWS:
        parser.error(f"name one of these to show: {', '.join(VIEWS)}")
    options.place, after_view = None, words.index(options.view) + 1
    if options.view == "line":
        if after_view == len(words):
            parser.error("`line` takes FILE:LINE, such as corpus.tsv:12")
        options.place = words.pop(after_view)
    words.remove(options.view)
    options.overrides = words


def parse(arguments: Sequence[str]) -> Namespace:
    top, commands = parsers()
    if not arguments or arguments[0] not in commands:
        return top.parse_args(arguments)
    options = commands[arguments[0]].parse_intermixed_args(arguments[1:])
    if options.command == "demo" and "=" in options.folder:  # It is an override, not a folder.
        options.folder, options.overrides = _DEMO_FOLDER, [options.folder, *options.overrides]
    if options.command == "show":
        _sort_show_arguments(options, commands["show"])
    return options


def given_flags(options: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the named flags that were given, to pass on as keywords."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}
