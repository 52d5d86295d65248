"""A job's tokens per second inside Ray Train with MLflow logging, against the bare loop's."""

import argparse
import os
import tempfile
from statistics import harmonic_mean, median

import seqmill
from benchmarks.processes import in_new_process
from seqmill.config.job import Job
from seqmill.engine.runner import Runner
from seqmill.stages.flow import Flow, stages_for
from seqmill.stages.input_models import InputModels
from seqmill.stages.train import network
from seqmill.store import PENDING, Store, open_store


def steady_rate(store: Store, warm_steps: int = 50) -> float:
    """Return the rate of the one model in the store, and remove the model."""
    [key] = store.keys("train")
    history = network.read_history(store.find("train", key) or PENDING)
    for group in ("train", "checkpoints"):
        store.remove(group, store.keys(group)[0])
    name = "train.tokens_per_second"
    return harmonic_mean(
        [each[name] for step, each in history if step > warm_steps and name in each]
    )


def _train_bare(job: Job, store: Store) -> None:
    from seqcore.inference.network import best_device
    from seqcore.training.worker_group import WorkerGroup
    from seqmill.stages.train import worker

    flow = Flow(job, stages_for(job, "encode"), Runner(store, None), InputModels())
    flow.read_inputs(find_others=list)
    flow.finish()
    training = network.training_of(job, flow.results, flow.runner.store)
    worker.train(store, training, WorkerGroup(best_device()), lambda message: None)


def _train_as_job(job: Job, store: Store) -> None:
    seqmill.run(job, store=store.address(), until="train")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()
    os.environ["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"  # A job's workers set this too.
    rates: dict[str, list[float]] = {"job": [], "bare": []}
    with tempfile.TemporaryDirectory() as folder:
        store = open_store(folder)
        for round_ in range(options.rounds):
            # A new name makes a new MLflow run, so that every round logs all of its metrics.
            job = seqmill.load_job(options.job, [*options.overrides, f"name=overhead-{round_}"])
            for name, method in (("job", _train_as_job), ("bare", _train_bare)):
                in_new_process(method, job, store)
                rates[name].append(steady_rate(store))
    for name, each in rates.items():
        print(f"{name:5}{median(each):9,.0f} tokens/s ({min(each):,.0f} to {max(each):,.0f})")
    print(f"The job reaches {median(rates['job']) / median(rates['bare']):.1%} of the bare loop.")


if __name__ == "__main__":
    main()
