"""The time to translate one line in a new process, beside the time that importing torch takes."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from statistics import median

from seqmill.store import open_store
from seqmill.tracking.client import tracking_uri


def _seconds(arguments: Sequence[str], environment: Mapping[str, str]) -> float:
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments],
        input=b"A man sees a dog.\n",
        stdout=subprocess.DEVNULL,
        env={**os.environ, **environment},
        check=True,
    )
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a translator's address, such as models:/demo/1")
    parser.add_argument("--store", required=True)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    translate = ["-m", "seqmill", "translate", options.model, "--store", options.store]
    # A tracker that is named is always opened through MLflow, even if it is the store's own.
    named = {"MLFLOW_TRACKING_URI": tracking_uri(open_store(options.store))}
    cases = {
        "import torch": (["-c", "import torch"], {}),
        "translate": (translate, {}),
        "translate, through MLflow": (translate, named),
    }
    _seconds(translate, named)  # This compiles the bytecode and the kernels.
    rounds = [[_seconds(*case) for case in cases.values()] for _ in range(options.rounds)]
    for index, name in enumerate(cases):
        seconds = median(each[index] for each in rounds)
        ratio = median(each[index] / each[0] for each in rounds)
        print(f"{name}: {seconds:.2f} s, {ratio:.2f} times as long as importing torch")


if __name__ == "__main__":
    main()
