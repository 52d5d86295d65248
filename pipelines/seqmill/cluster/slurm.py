"""Running a command on a Ray cluster that spans a Slurm allocation, for infra/slurm.sbatch.

The head runs beside the command, in the batch script's own step, and `srun` runs this module again
on every node. `ray symmetric-run` does not suit a shared machine: it refuses to start where any Ray
is running, and it ends with `ray stop`, which also stops the user's other jobs.
"""

import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path

from seqcore.base.errors import InputError, SeqmillError
from seqmill.cluster import connection, ray_internals

_JOIN = "--join"
_JOINED = "seqmill: joined\n"


def allocated_resources(variables: Mapping[str, str]) -> dict[str, int | None]:
    """Return what Slurm gave this job on this node. Ray would count the whole machine."""
    cpus, gpus = (int(variables.get(f"SLURM_{kind}_ON_NODE", 0)) for kind in ("CPUS", "GPUS"))
    megabytes = (
        int(variables.get("SLURM_MEM_PER_NODE", 0))
        or int(variables.get("SLURM_MEM_PER_CPU", 0)) * cpus
        or int(variables.get("SLURM_MEM_PER_GPU", 0)) * gpus
    )
    return {"num_cpus": cpus, "num_gpus": gpus, "memory": megabytes << 20 or None}


@contextmanager
def _node(ip: str, head: str | None = None) -> Iterator[str]:
    # Ray opens its own folder to all users, so that folder lies in a private one.
    with (
        tempfile.TemporaryDirectory(prefix="seqmill-", ignore_cleanup_errors=True) as private,
        ray_internals.running_node(
            ip,
            head,
            temp_dir=str(connection.short_enough_for_sockets(Path(private, "ray"))),
            object_store_memory=connection.OBJECT_STORE_BYTES,
            **allocated_resources(os.environ),
        ) as address,
    ):
        yield address


def _on_every_node(*command: str) -> list[str]:
    """Include the head's node, since Slurm refuses a smaller step in a job that has --gpus."""
    one_each = f"--ntasks={os.environ['SLURM_JOB_NUM_NODES']}", "--ntasks-per-node=1"
    # Without --export, `sbatch --export=NONE` would keep the token from the nodes.
    options = "--whole", "--cpu-bind=none", "--export=ALL", "--kill-on-bad-exit"
    return ["srun", *one_each, *options, *command]


def _head_ip(head_name: str) -> str:
    """Return this node's address as another node sees it. Its host name may mean loopback."""
    command = _on_every_node("sh", "-c", 'echo "$SLURMD_NODENAME $SLURM_LAUNCH_NODE_IPADDR"')
    answers = subprocess.run(command, input="", stdout=subprocess.PIPE, text=True).stdout
    for name, ip in re.findall(r"(\S+) ([\d.]+)$", answers, re.MULTILINE):
        if name != head_name:
            return str(ip)
    raise SeqmillError("srun got no IPv4 address for the head from the job's other nodes.")


def _ip_towards(address: str) -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as route:
        route.connect((address.rpartition(":")[0], 1))  # This picks an interface and sends nothing.
        return str(route.getsockname()[0])


def _join(head: str, head_name: str) -> None:
    """Be a node of the cluster until the head closes this process's input."""
    is_beside_head = os.environ["SLURMD_NODENAME"] == head_name
    with nullcontext() if is_beside_head else _node(_ip_towards(head), head):
        print(_JOINED, end="", flush=True)
        sys.stdin.read()


@contextmanager
def _cluster(nodes: int, head_name: str) -> Iterator[str]:
    """Yield the cluster's address once every node has joined."""
    if nodes == 1:
        os.environ.update(connection.ON_LOOPBACK)
        with _node("127.0.0.1") as address:
            yield address
        return
    with _node(_head_ip(head_name)) as address:
        command = _on_every_node(sys.executable, "-m", __spec__.name, _JOIN, address, head_name)
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as srun:
            assert srun.stdout
            joined = (line for line in srun.stdout if line.endswith(_JOINED))
            if len(list(islice(joined, nodes))) < nodes:
                raise SeqmillError(
                    f"A node could not join Ray at {address}. Every node needs {sys.executable}, "
                    "and must reach the others on any port."
                )
            yield address


def _run(command: Sequence[str]) -> int:
    """Run the command on a new cluster, and return its exit status as a shell would."""
    if "SLURM_JOB_NUM_NODES" not in os.environ:
        raise InputError("This is not a Slurm job. Submit infra/slurm.sbatch with `sbatch`.")
    connection.set_node_environment()
    # Other users can read a process's arguments, but not its environment.
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    # Slurm limits the job's memory. Ray would count other jobs' memory too, and kill our tasks.
    os.environ["RAY_memory_monitor_refresh_ms"] = "0"  # noqa: SIM112
    with _cluster(int(os.environ["SLURM_JOB_NUM_NODES"]), os.environ["SLURMD_NODENAME"]) as address:
        job = subprocess.Popen(command, env=os.environ | {"RAY_ADDRESS": address})
        signal.signal(signal.SIGTERM, lambda *_: job.terminate())
        status = job.wait()
    return status if status >= 0 else 128 - status


def main(arguments: Sequence[str]) -> int:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        if arguments[0] != _JOIN:
            return _run(arguments)
        _join(*arguments[1:])
    except SeqmillError as error:
        print(f"seqmill: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
