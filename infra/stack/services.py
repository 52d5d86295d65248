"""How to start the stack's PostgreSQL, SeaweedFS and MLflow servers."""

import json
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import boto3
import requests
from botocore import exceptions as errors
from botocore.config import Config

from .processes import Server, find_program, write_private

LOOPBACK = "127.0.0.1"
MLFLOW_USER = "admin"
S3_PORTS = [f"{s}.port{k}" for s in ("master", "volume", "filer", "s3") for k in ("", ".grpc")]

# The folder is reached through a descriptor, because the server's user may have no right to
# pass through its parents. The rename keeps an interrupted initdb from counting as done.
_POSTGRES = """
exec 4<.
here=/proc/self/fd/4
cd /
if [ ! -d $here/data ]; then
    rm -rf $here/new
    printenv PGPASSWORD | "$0/initdb" -D $here/new -U mlflow --pwfile=/dev/stdin \\
        --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync
    mv $here/new $here/data
fi
exec "$0/postgres" -D $here/data "$@"
"""


def free_ports(count: int) -> list[int]:
    """Return ports below the ephemeral range, where no client can take a killed server's port."""
    ports: set[int] = set()
    while len(ports) < count:
        port = random.SystemRandom().randrange(20000, 32000)
        with suppress(OSError), socket.socket() as probe:
            probe.bind((LOOPBACK, port))
            ports.add(port)
    return list(ports)


def get(url: str, **options: Any) -> requests.Response:
    with requests.Session() as session:
        session.trust_env = False  # No proxy can reach the stack.
        return session.get(url, timeout=5, **options)


def postgres(folder: Path, port: int, password: str) -> Server:
    programs = _postgres_programs()
    command = ["sh", "-ec", _POSTGRES, str(programs), "-h", LOOPBACK, "-p", str(port), "-k", ""]
    command += ["-c", "fsync=off", "-c", "shared_buffers=32MB"]
    folder.mkdir(mode=0o700, exist_ok=True)
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        try:
            user = pwd.getpwnam("postgres")
        except KeyError:
            user = pwd.getpwnam("nobody")
        os.chown(folder, user.pw_uid, user.pw_gid)
        ids = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        command = [find_program("setpriv", "util-linux"), *ids, *command]
    probe = [str(programs / "pg_isready"), "-q", "-h", LOOPBACK, "-p", str(port), "-U", "mlflow"]
    return Server(
        command=command,
        folder=folder,
        environment={"PGPASSWORD": password},
        is_ready=lambda: subprocess.run(probe, env={}).returncode == 0,
        stop_signal=signal.SIGINT,  # SIGKILL would leak its shared memory.
    )


def _postgres_programs() -> Path:
    folders = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    if shutil.which("pg_config"):
        answer = subprocess.run(["pg_config", "--bindir"], capture_output=True, text=True)
        folders.insert(0, answer.stdout.strip())
    return Path(find_program("initdb", "postgresql", folders)).resolve().parent


def s3_master(folder: Path, ports: Mapping[str, int]) -> Server:
    """Return SeaweedFS's master. It runs on its own, as it refuses writes for its first 15 s."""
    port, grpc_port = ports["master.port"], ports["master.port.grpc"]
    command = [*_weed("master"), "-mdir=.", f"-port={port}", f"-port.grpc={grpc_port}"]
    command += ["-telemetry=false", "-volumeSizeLimitMB=1024"]
    command += ["-peers=none", "-resumeState=false"]  # So that it holds no election.
    folder.mkdir(mode=0o700, exist_ok=True)
    return Server(
        command=command,
        folder=folder,
        environment={"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},  # The default is 7 for each bucket.
        is_ready=lambda: get(f"http://{LOOPBACK}:{port}/cluster/status").ok,
        leftover_files=_weed_sockets(ports, "master"),
    )


def s3(folder: Path, host: str, ports: Mapping[str, int], aws: Mapping[str, str]) -> Server:
    master = f"{LOOPBACK}:{ports['master.port']}.{ports['master.port.grpc']}"
    command = [*_weed("server"), "-dir=.", "-master=false", f"-master.peers={master}"]
    command += [f"-{name}={ports[name]}" for name in S3_PORTS]
    command += ["-s3", f"-s3.ip.bind={host}", "-s3.config=s3.json", "-s3.iam=false"]
    command += ["-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
    command += [f"-metricsIp={host}", f"-metricsPort={ports['s3.metrics']}"]
    command += ["-volume.max=1000", "-volume.minFreeSpace=100MiB"]
    key, secret = aws["AWS_ACCESS_KEY_ID"], aws["AWS_SECRET_ACCESS_KEY"]
    credentials = [{"accessKey": key, "secretKey": secret}]
    user = {"name": "seqmill", "credentials": credentials, "actions": ["Admin"]}
    folder.mkdir(mode=0o700, exist_ok=True)
    write_private(folder / "s3.json", json.dumps({"identities": [user]}))

    def is_ready() -> bool:
        socket.create_connection((host, ports["s3.port"]), timeout=1).close()
        client = boto3.Session(key, secret, region_name=aws["AWS_DEFAULT_REGION"]).client(
            "s3",
            endpoint_url=aws["AWS_ENDPOINT_URL"],
            config=Config(proxies={}, read_timeout=10, retries={"total_max_attempts": 1}),
        )
        with closing(client), suppress(errors.BotoCoreError, errors.ClientError):
            existing = {bucket["Name"] for bucket in client.list_buckets()["Buckets"]}
            for bucket in ("seqmill", "mlflow"):
                if bucket not in existing:
                    client.create_bucket(Bucket=bucket)
                # The gateway answers before the volumes do.
                client.put_object(Bucket=bucket, Key=".ready", Body=bytes(4096))
                client.delete_object(Bucket=bucket, Key=".ready")
            return True
        return False

    sockets = _weed_sockets(ports, "volume", "filer", "s3")
    return Server(command=command, folder=folder, is_ready=is_ready, leftover_files=sockets)


def _weed(verb: str) -> list[str]:
    program = find_program("weed", "seaweedfs from conda-forge")
    return [program, verb, f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"]


def _weed_sockets(ports: Mapping[str, int], *names: str) -> list[Path]:
    """Return the sockets that SeaweedFS leaves in /tmp, where no flag can move them from."""
    return [Path(f"/tmp/seaweedfs-{n}-grpc-{ports[f'{n}.port.grpc']}.sock") for n in names]


def mlflow(
    folder: Path,
    host: str,
    ports: Mapping[str, int],
    aws: Mapping[str, str],
    secrets: Mapping[str, str],
) -> Server:
    address = f"{host}:{ports['mlflow']}"
    database = f"postgresql+psycopg2://mlflow@{LOOPBACK}:{ports['postgres']}/postgres"
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / "auth.ini").write_text(
        f"[mlflow]\ndefault_permission = READ\ndatabase_uri = {database}\n"
        "auth_cache_ttl_seconds = 3600\n"  # Otherwise each request hashes the password.
    )
    command = [sys.executable, "-m", "mlflow", "server", "--app-name=basic-auth", "--workers=1"]
    command += [f"--host={host}", f"--port={ports['mlflow']}", f"--allowed-hosts={address}"]
    command += [f"--cors-allowed-origins=http://{address}", f"--backend-store-uri={database}"]
    command += ["--artifacts-destination=s3://mlflow"]
    environment = {
        **aws,
        "PGPASSWORD": secrets["postgres"],
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
        "MLFLOW_AUTH_ADMIN_USERNAME": MLFLOW_USER,
        "MLFLOW_AUTH_ADMIN_PASSWORD": secrets["mlflow"],
        "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets["flask"],
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_MODEL_CATALOG_URI": "",  # Otherwise MLflow may fetch model prices from GitHub.
    }
    url = f"http://{address}/api/2.0/mlflow/experiments/search?max_results=1"
    return Server(
        command=command,
        folder=folder,
        environment=environment,
        is_ready=lambda: get(url, auth=(MLFLOW_USER, secrets["mlflow"])).ok,
    )
