"""Reading a registered model's alias, and a lock for moving it, which MLflow does not offer."""

import logging
import os
import random
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

log = logging.getLogger(__name__)

LOCK_TAG = "seqmill.promoting."
# The lock is held for a few requests, and MLflow's client retries each for about four minutes.
SECONDS_UNTIL_STALE = 600.0


def aliased_version(client: MlflowClient, name: str, alias: str) -> int | None:
    number = client.get_registered_model(name).aliases.get(alias)
    return int(number) if number else None


def _remove_tag(client: MlflowClient, name: str, tag: str) -> None:
    with suppress(MlflowException):  # A tag that stays behind goes stale in time.
        client.delete_registered_model_tag(name, tag)


def _pid_namespace() -> str:
    """Return a name for the set of processes within which this process's id is unique."""
    place = socket.gethostname()
    with suppress(OSError):  # Containers may share a host name, and so may cloned machines.
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        place += f" {boot} {Path('/proc/self/ns/pid').readlink()}"
    return place


def _is_known_dead(owner: str) -> bool:
    process, _, place = owner.partition(" on ")
    return place == _pid_namespace() and not psutil.pid_exists(int(process))


@contextmanager
def promotion_lock(client: MlflowClient, name: str) -> Iterator[None]:
    """Lock a registered model by setting a tag on it, and retry while it has another such tag.

    Of two jobs that try at once, at least one sees the other's tag. The lock lives in the registry
    because jobs that share a model need not share a store.
    """
    first_seen: dict[str, float] = {}
    has_logged = False
    while True:
        own_tag = f"{LOCK_TAG}{uuid.uuid4().hex}"
        try:
            client.set_registered_model_tag(name, own_tag, f"{os.getpid()} on {_pid_namespace()}")
            tags = client.get_registered_model(name).tags
            others = [tag for tag in tags if tag.startswith(LOCK_TAG) and tag != own_tag]
            if not others:
                yield
                return
        finally:
            _remove_tag(client, name, own_tag)
        if any(first_seen.get(each) for each in others) and not has_logged:
            log.info(
                "Waiting for another job that promotes %s. If it died on another machine, that "
                "takes ten minutes.",
                name,
            )
            has_logged = True
        for tag in others:  # Ages are timed here, since another machine's clock may be wrong.
            age = time.monotonic() - first_seen.setdefault(tag, time.monotonic())
            if age > SECONDS_UNTIL_STALE or _is_known_dead(tags[tag]):
                _remove_tag(client, name, tag)
        time.sleep(random.uniform(0.05, 1))
