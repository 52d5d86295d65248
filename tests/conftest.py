import os
import signal
from collections import defaultdict
from functools import cache
from itertools import chain

import psutil
import pytest
from hypothesis import settings

pytest.register_assert_rewrite("coded_lines", "plain_transformers")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "RAY_ADDRESS", "SEQMILL_STORE"):
    os.environ.pop(name, None)
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "HF_HUB_OFFLINE": "1"}
# Test files run side by side, so a thread that spins while it waits would starve the others.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Group the tests for xdist's workers, and put the long groups first so that all end together.

    A group is one file, except that the files that use `trained` make one, so it is trained once.
    """
    uses_trained = {e.path for e in items if {"trained", "shared_ray"} <= set(e.fixturenames)}
    groups = defaultdict(list)
    for item in items:
        group = "trained" if item.path in uses_trained else str(item.path)
        item.add_marker(pytest.mark.xdist_group(group))
        groups[group].append(item)

    def expected_length(tests):
        is_slow = any(each.get_closest_marker("slow") for each in tests)
        return is_slow, any("shared_ray" in each.fixturenames for each in tests)

    items[:] = chain.from_iterable(sorted(groups.values(), key=expected_length, reverse=True))


@pytest.fixture(scope="session")
def shared_ray():
    from seqmill.cluster.connection import start_embedded_ray
    from workspace import is_alive, wait_until

    start_embedded_ray(num_cpus=2, num_gpus=0)
    import ray

    yield
    family = psutil.Process().children(recursive=True)
    ray.shutdown()
    wait_until(lambda: not any(is_alive(each, named="ray::Train") for each in family))


@pytest.fixture
def space(tmp_path, shared_ray):
    from workspace import Workspace

    return Workspace(tmp_path)


@pytest.fixture
def without_ray():
    """Run tasks and train in this process, which spares a test half a minute for each network."""
    from in_process import tasks_in_process, training_in_process

    with tasks_in_process(), training_in_process():
        yield


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """Return a function that gives the Transformers folder of a small model of that kind."""
    from published import write_published

    root = tmp_path_factory.mktemp("published")
    return cache(lambda kind: write_published(kind, root / kind))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, shared_ray):
    """A workspace in which a small job has run to its end on two workers, and the result."""
    from seqmill.workflows.demo import generate_corpus
    from workspace import TINY_MODEL, Workspace

    space = Workspace(tmp_path_factory.mktemp("trained"))
    space.write("corpus.tsv", generate_corpus(3000))
    space.write("news.en", "The cat sees a DOG.\n\nA girl\u00a0likes the red car!\nUnseen Ωmega.\n")
    space.write(
        "news.fr", "Le chat voit un CHIEN.\n\nUne fille aime la voiture rouge\u202f!\nInédit.\n"
    )
    train = {"steps": 240, "batch_tokens": 512, "checkpoint_every": 80, "workers": 2}
    space.job(
        "corpus.tsv",
        data={
            "holdout": 41,
            "chunk_lines": 1200,
            "test": [{"name": "news (2024) é", "path": ["news.en", "news.fr"]}],
        },
        clean={"lowercase": True},
        **TINY_MODEL | {"train": train, "model": {"layers": 1, "dim": 48, "dropout": 0.0}},
    )
    return space, space.run(until=None)


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_is_heard():
    """A shell's background job ignores SIGINT, and so would every process that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
