"""A real Slurm of one node, with two devices that pass for GPUs. A second node is drained."""

import contextlib
import getpass
import os
import socket
import subprocess
import tempfile
from pathlib import Path

from services import daemon, free_port, require
from support import wait_for

_SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={root}/munge.socket,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
ReturnToService=2
MessageTimeout=5
JobRequeue=0
KillWait=5
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:fake:2
NodeName=drained NodeAddr=127.0.0.1 Port={ports[4]} CPUs=4 State=DRAIN
PartitionName=both Nodes=node,drained
PartitionName=gpu Nodes=node Default=YES MaxTime=60 PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2 PreemptMode=OFF
PartitionName=closed Nodes=node State=DOWN
"""
_ACCOUNTING = """
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={ports[2]}
AccountingStoragePass={root}/munge.socket
AccountingStorageEnforce=limits
"""
_DATABASE = """
AuthInfo=socket={root}/munge.socket
CommunicationParameters=NoInAddrAny
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={ports[2]}
SlurmUser={user}
PidFile={root}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={ports[3]}
StorageUser=root
"""


class Cluster:
    def __init__(self, root, stack):
        self.root, self._stack = root, stack
        self.env = os.environ | {"SLURM_CONF": str(root / "slurm.conf")}
        self._controller = stack.enter_context(contextlib.ExitStack())

    def __call__(self, *command):
        return subprocess.run(command, env=self.env, cwd=self.root, capture_output=True, text=True).stdout.strip()

    def start(self, *command, stack=None):
        (stack or self._stack).enter_context(daemon(command, self.root / f"{command[0]}.log", env=self.env))

    def start_controller(self, *options):
        self.start("slurmctld", "-D", *options, stack=self._controller)
        wait_for(lambda: self("sinfo", "-h", "-p", "gpu", "-o", "%t") in ("idle", "mix", "alloc"))

    def stop_controller(self):
        self("scontrol", "shutdown", "slurmctld")
        wait_for(lambda: not (self.root / "slurmctld.pid").exists())
        self._controller.close()

    def forget_all(self):
        """As after a reset: job ids begin at 1 again."""
        self.stop_controller()
        self.start_controller("-c")

    def report(self):
        logs = [(self.root / f"{name}.log").read_text(errors="replace")[-4000:] for name in ("slurmctld", "slurmd")]
        return "\n".join([self("scontrol", "show", "node", "node"), self("squeue"), *logs])

    def drain(self):
        self("scancel", "--user", getpass.getuser())
        wait_for(lambda: not self("squeue", "-h"))


@contextlib.contextmanager
def cluster(accounting=False):
    require("slurmctld", "slurmd", "sbatch", "munged", *(["slurmdbd", "mariadbd"] if accounting else []))
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder, contextlib.ExitStack() as stack:
        root, user = Path(folder), getpass.getuser()
        values = {"root": root, "user": user, "host": socket.gethostname().partition(".")[0]}
        values["ports"] = [free_port() for _ in range(5)]
        files = {
            "slurm.conf": (_SETTINGS + _ACCOUNTING * accounting).format(**values),
            "slurmdbd.conf": _DATABASE.format(**values),
            "gres.conf": "Name=gpu Type=fake File=/dev/null\nName=gpu Type=fake File=/dev/zero\n",
            "cgroup.conf": "CgroupPlugin=cgroup/v1\n",
            "munge.key": os.urandom(64).hex(),
        }
        for name, text in files.items():
            (root / name).write_text(text)
            (root / name).chmod(0o600)
        slurm = Cluster(root, stack)
        places = [f"--{name}-file={root}/munge.{name}" for name in ("key", "pid", "seed")]
        slurm.start("munged", "--foreground", "--force", f"--socket={root}/munge.socket", *places)
        wait_for((root / "munge.socket").exists)
        if accounting:
            _start_accounts(slurm, user, values["ports"][3])
        slurm.start("slurmd", "-D", "-N", "node")
        slurm.start_controller()
        try:
            yield slurm
        finally:
            slurm.drain()


def _start_accounts(slurm, user, port):
    shared = ["--no-defaults", f"--datadir={slurm.root}/db", f"--user={user}", "--innodb-log-file-size=8M"]
    shared += ["--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"]
    slurm("mariadb-install-db", *shared, "--auth-root-authentication-method=normal", "--skip-test-db")
    slurm.start("mariadbd", *shared, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={slurm.root}/db.socket")
    wait_for((slurm.root / "db.socket").exists)
    slurm.start("slurmdbd", "-D")
    wait_for(lambda: "Adding" in slurm("sacctmgr", "-i", "add", "cluster", "test"))
    slurm("sacctmgr", "-i", "add", "account", "lab")
    slurm("sacctmgr", "-i", "add", "user", user, "account=lab")
