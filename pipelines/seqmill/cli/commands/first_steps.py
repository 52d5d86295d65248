"""The commands that write files to start from: `tutorial` and `init`."""

import re
import shlex
from argparse import Namespace
from pathlib import Path

from seqmill.cli.arguments import given_flags
from seqmill.cli.printing import print_json
from seqmill.workflows.tutorial_files import write_tutorial_files


def tutorial(options: Namespace) -> None:
    names = ", ".join(write_tutorial_files(Path(options.folder)))
    print(f"Wrote {names} in {options.folder}. They are generated, not real text.")


def init(options: Namespace) -> None:
    from seqmill.workflows.init.job_text import count_of, describe_directions  # Slow to import.
    from seqmill.workflows.init.new_job import init as write_job

    flags = given_flags(options, "name", "parent", "encoding", "overwrite")
    if options.languages:
        flags["languages"] = re.findall(r"[^,\s]+", options.languages)
    written = write_job(options.files, options.output, **flags)
    if options.json:
        print_json(written)
        return
    rows, directions = count_of(written["rows"], is_estimate=True), written["directions"]
    aim = f'task = "{written["task"]}"'
    aim = f"translate {describe_directions(directions)}" if directions else aim
    print(f"Wrote {written['path']}, with {rows} to train on: {aim}.")
    is_chosen = options.languages or options.parent  # A parent may lack the reverse.
    if len(directions) == 1 and not is_chosen and len(set(directions[0])) > 1:
        print(f"For the reverse, add: --languages {','.join(directions[0][::-1])} --overwrite")
    for split in ("valid", "test"):
        paths = (each if isinstance(each, str) else " and ".join(each) for each in written[split])
        if files := "; ".join(paths):
            print(f"The {split} rows are {files}.")
    if held_out := written["held_out"]:
        print(f"The {' and '.join(held_out)} rows are to be held out from the first source.")
    first = "See to the warnings" if written["warnings"] else "Read the job"
    print(f"{first}, and then: seqmill run {shlex.quote(written['path'])}")
