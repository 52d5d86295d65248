"""A real Slurm of two nodes on loopback, with its settings and state in one folder.

Its daemons run in network and process namespaces of their own, and end with them.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from workspace import wait_until

SCRIPT = Path(__file__).parents[2] / "infra" / "slurm.sbatch"
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
PROGRAMS = "munged", "slurmctld", "slurmd", "sbatch", "ip"

# Each node declares a GPU that does not exist.
_SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
DefMemPerCPU=1000
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=16000 Gres=gpu:1
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port=6821
NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port=6822
PartitionName=all Nodes=ALL Default=YES
"""
_START = """
ip link set lo up
# Slurm resolves even 127.0.0.1 only if the machine has an IPv4 address other than that one.
ip address add 127.0.0.2/8 dev lo
munged --foreground --force --key-file=munge.key --socket="$PWD/munge.socket" \\
  --pid-file=munge.pid --seed-file=munge.seed &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D & slurmd -D -N one & slurmd -D -N two &
touch started
read -r _
"""


class LocalSlurm:
    # The second variable keeps Ray on loopback on two nodes too.
    ENVIRONMENT = os.environ | {"PATH": PATH, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

    def __init__(self, folder, **variables):
        self.folder = folder
        self.environment = self.ENVIRONMENT | variables | {"SLURM_CONF": str(folder / "slurm.conf")}

    @staticmethod
    def missing_programs():
        return [name for name in PROGRAMS if not shutil.which(name, path=PATH)]

    def __enter__(self):
        folder, host = self.folder, socket.gethostname().partition(".")[0]
        (folder / "state").mkdir(parents=True)
        (folder / "slurm.conf").write_text(_SETTINGS.format(folder=folder, host=host))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        isolated = "unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"
        with (folder / "daemons.log").open("w") as log:
            self._daemons = subprocess.Popen(
                [*isolated, "bash", "-ec", _START],
                cwd=folder,
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: (folder / "started").exists() or self._daemons.poll() is not None)
        assert self._daemons.poll() is None, (folder / "daemons.log").read_text()
        return self

    def __exit__(self, *_):
        self._daemons.communicate(b"\n")

    def call(self, *command):
        command = ["nsenter", f"--net=/proc/{self._daemons.pid}/ns/net", *map(str, command)]
        return subprocess.check_output(command, cwd=self.folder, env=self.environment, text=True)

    def submit(self, options, *command):
        number = self.call("sbatch", "--parsable", *options.split(), SCRIPT, *command).strip()
        return SlurmJob(self, number)


class SlurmJob:
    def __init__(self, slurm, number):
        self.slurm, self.number = slurm, number
        self._output = slurm.folder / f"slurm-{number}.out"

    @property
    def output(self):
        return self._output.read_text() if self._output.exists() else ""

    def fields(self):
        shown = self.slurm.call("scontrol", "show", "job", self.number)
        return dict(re.findall(r"(\w+)=(\S*)", shown))

    def has_ended(self):
        return self.fields()["JobState"] not in ("PENDING", "RUNNING", "COMPLETING")

    def wait_for(self, condition):
        wait_until(lambda: condition() or self.has_ended())
        assert condition(), self.output

    def outcome(self):
        """Wait for the end, and return the state, the exit status and the number of requeues."""
        wait_until(self.has_ended)
        fields = self.fields()
        return fields["JobState"], int(fields["ExitCode"].split(":")[0]), int(fields["Restarts"])
