"""The command line's grammar. It imports nothing heavy, so that --help is quick."""

import argparse
from collections.abc import Callable, Sequence

from seqmill.stages import STAGES
from seqmill.version import VERSION

VIEWS = ("rows", "dropped", "funnel", "line", "vocab", "ngrams", "shards")
_DEMO_FOLDER = "seqmill-demo"
MODEL_FORMATS = ("ctranslate2", "arpa", "word2vec")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"use a whole number from 1 up, not {text!r}")
    return int(text)


def _add_model_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    def with_model(name: str, summary: str, has_json: bool = True) -> argparse.ArgumentParser:
        parser = command(name, summary, has_json)
        kinds = "a folder, models:/NAME/VERSION, models:/NAME@ALIAS or an ARPA file"
        parser.add_argument("model", metavar="MODEL", help=kinds)
        return parser

    translate = with_model("translate", "translate stdin or files, line by line", has_json=False)
    translate.add_argument("files", nargs="*", metavar="FILE", help="translated on Ray, resumably")
    translate.add_argument("-o", "--output", metavar="PATH", help="for files: in place of stdout")
    translate.add_argument("--overwrite", action="store_true", help="replace an earlier output")
    translate.add_argument(
        "--address", metavar="URL", help="for files: a cluster to submit them to"
    )
    translate.add_argument(
        "--encoding", default="utf-8", help="of the files and the glossary (utf-8)"
    )
    translate.add_argument(
        "--chunk-lines",
        type=_positive,
        default=5000,
        metavar="N",
        help="lines a task (5000 at most)",
    )
    translate.add_argument("--beam", type=_positive, help="1 is greedy (the job's decode.beam)")
    translate.add_argument("--length-penalty", type=float, help="higher favours longer outputs")
    translate.add_argument(
        "--n-best", type=_positive, metavar="N", help="print N rows a line: number, score, text"
    )
    translate.add_argument("--batch-size", type=_positive, help="sentences searched at once")
    translate.add_argument("--max-tokens", type=_positive, metavar="N", help="the longest output")
    translate.add_argument("--exact", action="store_true", help="find the likeliest of all outputs")
    translate.add_argument(
        "--ensemble", action="append", default=[], metavar="MODEL", help="one more to average with"
    )
    translate.add_argument(
        "--protect", action="store_true", help="keep URLs, numbers and {placeholders} as they are"
    )
    translate.add_argument(
        "--glossary", metavar="FILE", help="terms to enforce: TSV, CSV, XLSX, TMX"
    )
    translate.add_argument(
        "--split-sentences",
        action=argparse.BooleanOptionalAction,
        help="translate each sentence of a line alone (unless the model trained on paragraphs)",
    )
    translate.add_argument(
        "--split-over", type=_positive, metavar="N", help="split lines of more tokens (max_length)"
    )
    translate.add_argument("--attention", metavar="FILE", help="write weights, a JSON line a line")
    translate.add_argument(
        "--heat-map", metavar="FILE", help="draw them: map.png for line 1, map-2.png for line 2"
    )

    score = with_model("score", "print the perplexity of stdin's lines")
    score.add_argument(
        "--each-line", action="store_true", help="a row a line: log-probability, tokens, unknown"
    )
    score.add_argument("--separately", action="store_true", help="start afresh on each line")

    predict = with_model("predict", "print labels, tags, or the likeliest next tokens")
    predict.add_argument("text", nargs="?", metavar="TEXT", help="one line, in place of stdin's")
    predict.add_argument("--top", type=_positive, metavar="N", help="how many tokens (5) or labels")

    fill = with_model("fill", "put a token in each <mask>, [MASK] or ___")
    fill.add_argument("text", nargs="?", metavar="TEXT", help="one line, in place of stdin's")
    fill.add_argument("--top", type=_positive, metavar="N", help="list each blank's best N tokens")

    neighbours = with_model("neighbours", "print the words whose vectors are nearest")
    neighbours.add_argument("words", nargs="+", metavar="WORD", help="several are added up")
    neighbours.add_argument("--minus", action="append", default=[], metavar="WORD")
    neighbours.add_argument("--top", type=_positive, metavar="N", help="how many (10)")

    with_model("tokenize", "print stdin's lines as a language model's tokens", has_json=False)

    generate = with_model("generate", "continue a text with a language model", has_json=False)
    generate.add_argument("prefix", nargs="?", default="", metavar="PREFIX")
    generate.add_argument("--max-tokens", type=_positive, metavar="N", help="the most to add (100)")
    generate.add_argument("--beam", type=_positive, help="the search's width (1, which is greedy)")
    generate.add_argument("--temperature", type=float, help="sample; lower is safer (1)")
    generate.add_argument("--top-k", type=_positive, metavar="K", help="sample from the best K")
    generate.add_argument("--top-p", type=float, metavar="P", help="or from the best P of the mass")
    generate.add_argument("--seed", type=int, help="sample with this seed (1)")
    generate.add_argument("--lines", type=_positive, default=1, metavar="N", help="go on for N")
    for parser in (score, predict, generate):
        parser.add_argument("--label", help="for a language model that was trained with labels")


def _add_explaining_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    evaluate = command("evaluate", "score a translator, or any system's output, against references")
    evaluate.add_argument("model", nargs="?", metavar="MODEL", help="to translate --source with")
    evaluate.add_argument("--hyp", metavar="FILE", help="the output to score, or - for stdin")
    evaluate.add_argument(
        "--ref", action="extend", nargs="+", required=True, metavar="FILE", help="one or several"
    )
    evaluate.add_argument("--source", metavar="FILE", help="what was translated")
    evaluate.add_argument("--language", metavar="L", help="of the references, such as de or zh")
    evaluate.add_argument(
        "--lowercase", action=argparse.BooleanOptionalAction, help="ignore case (as the model does)"
    )
    evaluate.add_argument("--tokenizer", help="sacreBLEU's for BLEU, in place of the language's")
    evaluate.add_argument(
        "--no-ter", dest="ter", action="store_false", help="skip the slowest metric"
    )
    evaluate.add_argument("--chrf-plus-plus", action="store_true", help="also give chrF++")
    evaluate.add_argument("--beam", type=_positive, help="for a model (its job's decode.beam)")
    evaluate.add_argument("--encoding", default="utf-8", help="of the files (utf-8)")
    run = "an MLflow run id, or models:/NAME/VERSION or models:/NAME@ALIAS"
    compare = command("compare", "say what changed between two runs, and whether it is significant")
    compare.add_argument("before", metavar="RUN", help=run)
    compare.add_argument("after", metavar="RUN", help="the run to hold against it")
    compare.add_argument("-o", "--output", metavar="FILE", help="also write an HTML page")
    report = command("report", "write a run's HTML page")
    report.add_argument("run", metavar="RUN", help=run)
    report.add_argument(
        "-o", "--output", metavar="FILE", default="report.html", help="(report.html)"
    )
    lineage = command("lineage", "list the files, settings and code behind a registered model")
    lineage.add_argument(
        "model", metavar="MODEL", help="models:/NAME/VERSION or models:/NAME@ALIAS"
    )
    lineage.add_argument("-o", "--output", metavar="FILE", help="write a job file that remakes it")
    lineage.add_argument("--overwrite", action="store_true", help="replace that file")
    models = command("models", "list the registered models")
    models.add_argument(
        "--trained-on", metavar="FILE", help="only those that a file, folder or SHA-256 went into"
    )


def _add_cluster_commands(
    command: Callable[..., argparse.ArgumentParser],
    add_overrides: Callable[[argparse.ArgumentParser], None],
) -> None:
    submit = command("submit", "run a job on a Ray cluster")
    sweep = command("sweep", "try a job with many settings, and register the best")
    for parser in (submit, sweep):
        parser.add_argument("job", metavar="JOB", help="a TOML job file")
        add_overrides(parser)
        parser.add_argument(
            "--wait", action="store_true", help="follow the submitted job to its end"
        )
        parser.add_argument(
            "--no-upload", action="store_true", help="the corpora's paths are the cluster's own"
        )
    submit.add_argument("--until", choices=STAGES, help="only what this stage needs")
    sweep.add_argument(
        "--vary",
        action="append",
        required=True,
        metavar="KEY=VALUES",
        help="A,B,C or [A,B,C]; with --trials also LOW..HIGH or log:LOW..HIGH",
    )
    sweep.add_argument("--trials", type=_positive, metavar="N", help="random ones, not the grid")
    sweep.add_argument("--metric", help="the valid score to rank by (the job's train.best_by)")
    sweep.add_argument("--parallel", type=_positive, metavar="N", help="trials at once (what fits)")
    sweep.add_argument("--no-early-stop", action="store_true", help="run every trial to its end")
    sweep.add_argument("--address", metavar="URL", help="submit the sweep to this cluster")

    jobs = command("jobs", "list, inspect or stop submitted jobs")
    jobs.add_argument("action", choices=("list", "status", "logs", "stop"))
    jobs.add_argument("id", nargs="?", metavar="ID")
    jobs.add_argument("--follow", action="store_true", help="for logs: go on until the job ends")
    jobs.add_argument("--limit", type=_positive, default=20, metavar="N", help="for list (20)")

    doctor = command("doctor", "check every node's versions, store, tracker and GPUs")
    for parser in (submit, jobs, doctor):
        parser.add_argument(
            "--address", metavar="URL", help="such as http://HOST:8265 (RAY_API_SERVER_ADDRESS)"
        )


def parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    top = argparse.ArgumentParser(
        prog="seqmill",
        description="From raw corpora to a trained, measured, registered sequence model.",
        epilog="Start with `seqmill demo`. Each command has its own --help.",
    )
    top.add_argument("--version", action="version", version=f"seqmill {VERSION}")
    commands = top.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, summary: str, has_json: bool = True) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(command=name)
        parser.add_argument(
            "--store", help="a folder or s3://BUCKET/PREFIX (SEQMILL_STORE, or .seqmill)"
        )
        parser.add_argument("--verbose", action="store_true", help="show Ray's and MLflow's logs")
        if has_json:
            parser.add_argument("--json", action="store_true", help="print JSON")
        return parser

    def add_overrides(parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "overrides", nargs="*", default=[], metavar="KEY=VALUE", help="such as train.steps=200"
        )

    demo = command("demo", "write a small generated corpus and its job, and run it")
    demo.add_argument("folder", nargs="?", default=_DEMO_FOLDER, metavar="DIR")
    add_overrides(demo)

    for name, summary in (
        ("run", "run the stages of a job that are not in the store yet"),
        ("plan", "say what `run` would compute, and why"),
    ):
        parser = command(name, summary)
        parser.add_argument("job", metavar="JOB", help="a TOML job file")
        add_overrides(parser)
        parser.add_argument("--until", choices=STAGES, help="only what this stage needs")

    _add_cluster_commands(command, add_overrides)

    show = command("show", "print a job's data, its filter's funnel, or the fate of a line")
    show.add_argument("job", metavar="JOB", help="a TOML job file")
    show.add_argument("view", metavar="|".join(VIEWS), help="`line` takes FILE:LINE after it")
    add_overrides(show)
    show.add_argument("--split", default="train", help="for rows: train, valid, test or a name")
    show.add_argument("--reason", help="for dropped: only the rows with this reason")
    show.add_argument("--side", type=int, default=0, help="for vocab and ngrams: from 0")
    show.add_argument("--order", type=int, default=1, help="for ngrams: their length")
    show.add_argument("--limit", type=_positive, help="the most to print (20 on a terminal)")

    export = command("export", "write a job's filtered rows, or a model, for other tools")
    export.add_argument(
        "source", metavar="JOB|MODEL", help="a job file, or a model for the last three formats"
    )
    add_overrides(export)
    export.add_argument(
        "--to", choices=("parquet", "text", "datasets", *MODEL_FORMATS), required=True
    )
    export.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        required=True,
        help="the folder to fill, or the file for arpa and word2vec",
    )
    export.add_argument("--precision", choices=("fp32", "int8"), help="for ctranslate2 (fp32)")
    export.add_argument("--overwrite", action="store_true", help="replace files of the same names")

    gc = command("gc", "free what no job's last run and no registered model needs")
    gc.add_argument("--dry-run", action="store_true", help="only say what would be freed")
    gc.add_argument("--forget", action="append", default=[], metavar="NAME", help="a job to drop")
    gc.add_argument("--keep-days", type=float, default=0, metavar="N", help="keep all recent runs")

    _add_model_commands(command)
    _add_explaining_commands(command)

    ui = command("ui", "open MLflow's web page for the store, on this machine only", has_json=False)
    ui.add_argument("--port", type=_positive, default=5000)
    for name, summary in (
        ("schema", "print a JSON Schema of job files, for editors"),
        ("completion", "print a script that completes commands in a shell"),
    ):
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(command=name, verbose=False)
    parser.add_argument("shell", choices=("bash", "zsh"))
    return top, dict(commands.choices)


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    top, commands = parsers()
    if not arguments or arguments[0] not in commands:
        return top.parse_args(arguments)
    options = commands[arguments[0]].parse_intermixed_args(arguments[1:])
    if options.command == "demo" and "=" in options.folder:
        options.folder, options.overrides = _DEMO_FOLDER, [options.folder, *options.overrides]
    if options.command == "show":
        # The view may come before or after the overrides.
        words = [options.view, *options.overrides]
        options.view = next((word for word in words if "=" not in word), None)
        if options.view not in VIEWS:
            commands["show"].error(f"name one of these to show: {', '.join(VIEWS)}")
        options.place, after = None, words.index(options.view) + 1
        if options.view == "line":
            if after == len(words):
                commands["show"].error("`line` takes FILE:LINE, such as corpus.tsv:12")
            options.place = words.pop(after)
        words.remove(options.view)
        options.overrides = words
    return options
