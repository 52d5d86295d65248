"""Who holds an alias, and a lock for moving it, which MLflow itself does not offer."""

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
# It is held for a few requests. MLflow's client retries one for about four minutes.
SECONDS_UNTIL_STALE = 600.0


def holder(client: MlflowClient, name: str, alias: str) -> int | None:
    number = client.get_registered_model(name).aliases.get(alias)
    return int(number) if number else None


def _remove(client: MlflowClient, name: str, tag: str) -> None:
    with suppress(MlflowException):  # Then it goes stale.
        client.delete_registered_model_tag(name, tag)


def _place() -> str:
    """Name the set of processes in which this one's id means something."""
    place = socket.gethostname()
    with suppress(OSError):  # Containers may share a host name, and so may cloned machines.
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        place += f" {boot} {Path('/proc/self/ns/pid').readlink()}"
    return place


def _is_known_dead(owner: str) -> bool:
    process, _, place = owner.partition(" on ")
    return place == _place() and not psutil.pid_exists(int(process))


@contextmanager
def locked(client: MlflowClient, name: str) -> Iterator[None]:
    """Set a tag, and go on only if no other is there. Of two that try, one sees the other's.

    It is in the registry, since jobs that share a model need not share a store.
    """
    first_seen: dict[str, float] = {}
    has_said = False
    while True:
        own = f"{LOCK_TAG}{uuid.uuid4().hex}"
        try:
            client.set_registered_model_tag(name, own, f"{os.getpid()} on {_place()}")
            tags = client.get_registered_model(name).tags
            if not (others := [each for each in tags if each.startswith(LOCK_TAG) and each != own]):
                yield
                return
        finally:
            _remove(client, name, own)
        if any(first_seen.get(each) for each in others) and not has_said:
            log.info(
                "Waiting for another job that promotes %s. If it died on another machine, that "
                "takes ten minutes.",
                name,
            )
            has_said = True
        for tag in others:  # By this machine's clock alone, since another's may be wrong.
            age = time.monotonic() - first_seen.setdefault(tag, time.monotonic())
            if age > SECONDS_UNTIL_STALE or _is_known_dead(tags[tag]):
                _remove(client, name, tag)
        time.sleep(random.uniform(0.05, 1))
