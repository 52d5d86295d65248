"""Ray nodes in Linux namespaces, which share only a network bridge and the Python environment."""

import ipaddress
import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from .processes import SYSTEM_PATH, Server, StackError, find_program
from .services import get

# Each node's CPUs and GPUs. The GPU exists only as a number in Ray's scheduler.
NODES = {"head": (0, 0), "cpu": (1, 0), "gpu": (1, 1)}
_GCS_PORT, _DASHBOARD_PORT, _AGENT_PORT = 6379, 8265, 52365
_CHECKOUT = Path(__file__).resolve().parents[2]
# The `ray` command without the Ray Client server, which no option turns off.
_RAY = "from ray.scripts import scripts as s; s.get_ray_client_dependency_error = OSError; s.main()"
_ENVIRONMENT = {
    "HOME": "/tmp/home",
    "PATH": f"/tmp/.bin:{Path(sys.executable).parent}:{SYSTEM_PATH}",
    "OMP_WAIT_POLICY": "PASSIVE",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "30000",
    # Keep idle workers, or two jobs that share a CPU would start a process for every task.
    "RAY_idle_worker_killing_time_threshold_ms": "30000",
    # The memory monitor is off, since each node would count the whole machine's memory as its own.
    "RAY_memory_monitor_refresh_ms": "0",
    # A node is dead after at most 15 s of silence, and sooner if it refuses connections.
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "2500",
    "RAY_health_check_failure_threshold": "5",
}


class Bridge:
    """A bridge with a private /24 that no route of this machine overlaps."""

    def __init__(self) -> None:
        if os.geteuid() != 0:
            raise StackError("Ray nodes need root to make their namespaces. Run this with sudo.")
        self.ip_program = find_program("ip", "iproute2")
        self.name = f"sm{secrets.token_hex(4)}"
        self._prefix = self._free_prefix()
        self.host = f"{self._prefix}.1"
        self.jobs_api = f"http://{self.ip('head')}:{_DASHBOARD_PORT}"

    def __enter__(self) -> "Bridge":
        # The script deletes the links when its input ends, so also if this process is killed.
        script = 'read -r _; for link; do "$0" link delete "$link"; done'
        self._remover = subprocess.Popen(
            ["/bin/sh", "-c", script, self.ip_program, *map(self.link, NODES), self.name],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            self._run("link", "add", self.name, "address", _mac(self.host), "type", "bridge")
            self._run("address", "add", f"{self.host}/24", "dev", self.name)
            self._run("link", "set", self.name, "up")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._remover.communicate(b"\n")

    def ip(self, node: str) -> str:
        return f"{self._prefix}.{10 + list(NODES).index(node)}"

    def link(self, node: str) -> str:
        return f"{self.name}{node}"

    def unplug(self, node: str) -> None:
        """Delete a dead node's link, which would otherwise last while its sockets linger."""
        subprocess.run([self.ip_program, "link", "delete", self.link(node)], capture_output=True)

    def _free_prefix(self) -> str:
        routes = json.loads(self._run("-json", "-4", "route", "show", "table", "all") or "[]")
        taken = [ipaddress.ip_network(r["dst"]) for r in routes if r["dst"] != "default"]
        # A VPN may replace the default route with two halves.
        taken = [network for network in taken if network.prefixlen > 1]
        for start in (f"10.{200 + secrets.randbelow(50)}", "172.30", "192.168"):
            for _ in range(20):
                prefix = f"{start}.{secrets.randbelow(256)}"
                if not any(map(ipaddress.ip_network(f"{prefix}.0/24").overlaps, taken)):
                    return prefix
        raise StackError("Routes cover every private network. Disconnect the VPN, if any.")

    def _run(self, *arguments: str) -> str:
        result = subprocess.run([self.ip_program, *arguments], capture_output=True, text=True)
        if result.returncode:
            raise StackError(
                f"ip {' '.join(arguments)} failed ({result.stderr.strip()}). "
                "In a container, the stack needs --privileged."
            )
        return result.stdout


def _mac(ip: str) -> str:
    """Return a fixed MAC address, so that ARP entries stay valid when a node restarts."""
    return "02:00:" + socket.inet_aton(ip).hex(":")


def node(
    name: str, disk: Path, bridge: Bridge, hidden: Sequence[Path], environment: Mapping[str, str]
) -> Server:
    ip, start_id = bridge.ip(name), secrets.token_hex(4)
    _prepare_disk(name, disk, bridge)
    script = [
        *_plug_in(name, bridge),
        *_mounts(disk, hidden),
        "mount -t tmpfs tmpfs /dev/shm",
        # Gloo finds a node's address through its host name.
        f"echo {name} >/proc/sys/kernel/hostname",
        "mount --bind /tmp/.hosts /etc/hosts",
        "cd $HOME",
        "unset OLDPWD",
        shlex.join(_ray_command(name, bridge, start_id)),
        "exit",  # The shell stays as process 1, to reap orphans.
    ]
    command = ["/bin/sh", "-c", 'exec "$@" 4</proc/self/ns/net', "sh"]
    command += [find_program("unshare", "util-linux"), "--net", "--mount", "--uts", "--ipc"]
    command += ["--pid", "--fork", "--kill-child", "--mount-proc"]
    command += [find_program("bash", "bash"), "--norc", "-ec", "\n".join(script)]
    headers = {"Authorization": f"Bearer {environment['RAY_AUTH_TOKEN']}"}

    def is_ready() -> bool:
        socket.create_connection((ip, _AGENT_PORT), timeout=1).close()
        answer = get(f"{bridge.jobs_api}/api/v0/nodes?detail=1&limit=1000", headers=headers)
        answer.raise_for_status()
        known = answer.json()["data"]["result"]["result"]
        alive = [each for each in known if each["node_ip"] == ip and each["state"] == "ALIVE"]
        # After a restart, this also waits until Ray has given up the old node.
        return [each["labels"].get("start") for each in alive] == [start_id]

    return Server(
        command=command, folder=disk, environment={**_ENVIRONMENT, **environment}, is_ready=is_ready
    )


def _prepare_disk(name: str, disk: Path, bridge: Bridge) -> None:
    hosts = "".join(f"{bridge.ip(each)} {each}\n" for each in NODES)
    (disk / ".hosts").write_text(f"127.0.0.1 localhost\n{hosts}")
    python = disk / ".bin" / "python"
    python.parent.mkdir(exist_ok=True)
    # A symbolic link would lose the virtual environment.
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    if name == "head":  # Without this file, the dashboard asks cloud metadata addresses.
        (disk / "home" / "ray_bootstrap_config.yaml").write_text("{}\n")


def _plug_in(name: str, bridge: Bridge) -> list[str]:
    """Return shell lines that join the bridge, whose namespace is open as descriptor 4."""
    ip, link, address = shlex.quote(bridge.ip_program), bridge.link(name), bridge.ip(name)
    nsenter, outside = shlex.quote(find_program("nsenter", "util-linux")), "/proc/self/fd/4"
    return [
        f"{ip} link add eth0 address {_mac(address)} type veth peer name {link} netns {outside}",
        f"{nsenter} --net={outside} {ip} link set {link} master {bridge.name} up",
        "exec 4<&-",
        f"{ip} address add {address}/24 dev eth0",
        f"{ip} link set eth0 up",
        f"{ip} link set lo up",
    ]


def _mounts(disk: Path, hidden: Sequence[Path]) -> list[str]:
    """Return shell lines that hide the client's files, but keep Python and the checkout."""
    needed = [Path(sys.prefix), Path(sys.base_prefix), _CHECKOUT]
    # What each folder shows: itself, another folder, or nothing.
    views: dict[Path, Path | None] = {Path.home().resolve(): None, disk.parent: None}
    views |= {path: path for each in needed for path in (each, each.resolve())}
    views |= dict.fromkeys(hidden)
    views |= {Path("/"): Path("/"), Path("/tmp"): disk}
    opens, mounts = [], []
    for number, path in enumerate(sorted(views)[1:], start=10):  # Parents come first.
        above = next(parent for parent in path.parents if parent in views)
        is_visible = views[above] == above
        source, target = views[path], shlex.quote(str(path))
        if source is None:
            if is_visible and path.is_dir():
                mounts.append(f"mount -t tmpfs tmpfs {target}")
        elif source != path or not is_visible:
            # Sources are opened first, since an earlier mount may cover them.
            opens.append(f"exec {number}<{shlex.quote(str(source))}")
            mounts.append(f"mkdir -p {target}")
            mounts.append(f"mount --no-canonicalize --bind /proc/self/fd/{number} {target}")
            mounts.append(f"exec {number}<&-")
    return opens + mounts


def _ray_command(name: str, bridge: Bridge, start_id: str) -> list[str]:
    cpus, gpus = NODES[name]
    command = [sys.executable, "-c", _RAY, "start", "--block"]
    command += [f"--node-ip-address={bridge.ip(name)}", f"--labels=start={start_id}"]
    command += [f"--num-cpus={cpus}", f"--num-gpus={gpus}", f"--object-store-memory={128 << 20}"]
    command += [f"--dashboard-agent-listen-port={_AGENT_PORT}", "--disable-usage-stats"]
    if name != "head":
        return [*command, f"--address={bridge.ip('head')}:{_GCS_PORT}"]
    command += ["--head", f"--port={_GCS_PORT}"]
    return [*command, f"--dashboard-host={bridge.ip(name)}", f"--dashboard-port={_DASHBOARD_PORT}"]
