"""A small real cluster on one machine: Ray nodes, S3, and MLflow on PostgreSQL."""

import fcntl
import json
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from secrets import token_hex

from . import nodes, services
from .nodes import NODES, Bridge
from .processes import Process, Server, StackError, write_private

__all__ = ["PARTS", "Stack", "StackError"]

PARTS = ("postgres", "s3-master", "s3", "mlflow", *NODES)
_STARTS_AFTER = {"s3": ["s3-master"], "mlflow": ["postgres"], "cpu": ["head"], "gpu": ["head"]}
_NEEDS = _STARTS_AFTER | {"mlflow": ["postgres", "s3-master", "s3"]}
_SECRETS = ("postgres", "mlflow", "flask", "s3_key", "s3_secret", "ray")
_START_SECONDS = 300


class Stack:
    """Starts `parts` and what they need on entry, and stops them on exit.

    Data, secrets and logs stay in `folder`, but addresses are new on each entry. To the nodes, each
    folder in `hidden` looks empty.
    """

    def __init__(
        self, folder: Path | str, *, parts: Sequence[str] = PARTS, hidden: Sequence[Path] = ()
    ) -> None:
        for name in parts:
            _check(name, PARTS)
        wanted = {*parts, *(need for name in parts for need in _NEEDS.get(name, ()))}
        self.folder = Path(folder).resolve()
        self.parts = [name for name in PARTS if name in wanted]
        self._hidden = [Path(path).resolve() for path in hidden]
        self._bridge = Bridge() if "head" in wanted else None
        self._host = self._bridge.host if self._bridge else services.LOOPBACK
        self._running: dict[str, Process] = {}

    def __enter__(self) -> "Stack":
        (self.folder / "logs").mkdir(parents=True, exist_ok=True)
        with ExitStack() as cleanup:
            try:
                lock = cleanup.enter_context((self.folder / "lock").open("w"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StackError(f"A stack is running in {self.folder}. Stop it first.") from None
            self._secrets = self._load_secrets()
            names = ["postgres", "mlflow", "s3.metrics", *services.S3_PORTS]
            self._ports = dict(zip(names, services.free_ports(len(names)), strict=True))
            if self._bridge:
                cleanup.enter_context(self._bridge)
            for name in self.parts:
                cleanup.callback(self.kill, name)
            self._start(self.parts)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def environment(self) -> dict[str, str]:
        """The variables that a client needs."""
        variables = self._credentials()
        if "head" in self.parts:
            variables["RAY_API_SERVER_ADDRESS"] = self.address
        if "s3" in self.parts:
            variables["SEQMILL_STORE"] = "s3://seqmill/store"
        if "mlflow" in self.parts:
            variables["MLFLOW_TRACKING_URI"] = f"http://{self._host}:{self._ports['mlflow']}"
        return variables

    @property
    def address(self) -> str:
        """The URL of Ray's Jobs API and dashboard."""
        return self._bridge_of("head").jobs_api

    @property
    def s3_metrics(self) -> str:
        """The URL of the S3 server's counts of requests and bytes, in Prometheus's format."""
        return f"http://{self._host}:{self._ports['s3.metrics']}/metrics"

    @property
    def secrets(self) -> list[str]:
        return list(self._secrets.values())

    def ip(self, node: str) -> str:
        return self._bridge_of(node).ip(node)

    def disk(self, node: str) -> Path:
        """Return the folder that the node sees as /tmp. The node's HOME is `home` inside it."""
        _check(node, list(NODES))
        (self.folder / node / "home").mkdir(parents=True, exist_ok=True)
        return self.folder / node

    def kill(self, name: str) -> None:
        """End a part without warning, if it runs."""
        _check(name, self.parts)
        if name in self._running:
            self._running[name].stop()
            del self._running[name]
            if name in NODES:
                self._bridge_of(name).unplug(name)

    def start(self, name: str) -> None:
        """Start a part, unless it runs, and return once it is ready."""
        _check(name, self.parts)
        if name not in self._running or self._running[name].has_exited():
            self.kill(name)
            self._start([name])

    def _start(self, names: Sequence[str]) -> None:
        """Start each part as soon as those that it needs are ready."""
        waiting = {name: self._server(name) for name in names}
        deadline = time.monotonic() + _START_SECONDS
        while waiting:
            for name, server in list(waiting.items()):
                if any(need in waiting for need in _STARTS_AFTER.get(name, ())):
                    continue
                log = self.folder / "logs" / f"{name}.log"
                if name not in self._running:
                    self._running[name] = Process(server, log)
                with suppress(OSError):
                    if server.is_ready():
                        del waiting[name]
                        continue
                has_exited = self._running[name].has_exited()
                if has_exited or time.monotonic() > deadline:
                    self.kill(name)
                    what = "exited" if has_exited else f"was not ready in {_START_SECONDS} s"
                    raise StackError(f"{name} {what}. See {log}")
            time.sleep(0.2)

    def _server(self, name: str) -> Server:
        folder, ports = self.folder / name, self._ports
        if name == "postgres":
            return services.postgres(folder, ports["postgres"], self._secrets["postgres"])
        if name == "s3-master":
            return services.s3_master(folder, ports)
        if name == "s3":
            return services.s3(folder, self._host, ports, self._aws())
        if name == "mlflow":
            return services.mlflow(folder, self._host, ports, self._aws(), self._secrets)
        bridge = self._bridge_of(name)
        return nodes.node(name, self.disk(name), bridge, self._hidden, self._credentials())

    def _aws(self) -> dict[str, str]:
        return {
            "AWS_ACCESS_KEY_ID": self._secrets["s3_key"],
            "AWS_SECRET_ACCESS_KEY": self._secrets["s3_secret"],
            "AWS_ENDPOINT_URL": f"http://{self._host}:{self._ports['s3.port']}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def _credentials(self) -> dict[str, str]:
        """Return the variables that nodes and clients share. A job names its store and tracker."""
        variables = self._aws() if "s3" in self.parts else {}
        if "mlflow" in self.parts:
            variables["MLFLOW_TRACKING_USERNAME"] = services.MLFLOW_USER
            variables["MLFLOW_TRACKING_PASSWORD"] = self._secrets["mlflow"]
        if "head" in self.parts:
            variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": self._secrets["ray"]}
        return variables

    def _load_secrets(self) -> dict[str, str]:
        """Return the secrets, which are kept on disk because the database holds two of them."""
        path = self.folder / "secrets.json"
        if not path.exists():
            write_private(path, json.dumps({name: token_hex(16) for name in _SECRETS}))
        return json.loads(path.read_text())

    def _bridge_of(self, node: str) -> Bridge:
        _check(node, [name for name in self.parts if name in NODES])
        assert self._bridge
        return self._bridge


def _check(name: str, known: Sequence[str]) -> None:
    if name not in known:
        raise StackError(f"{name!r} is not one of: {', '.join(known) or 'no nodes'}.")
