"""PostgreSQL on loopback, for Prefect's server."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from services import daemon, free_port, require
from support import wait_for


@contextlib.contextmanager
def postgres(log):
    """The address of an empty database."""
    as_owner = {"user": "postgres", "cwd": "/"} if os.getuid() == 0 else {}  # it refuses to run as root
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(dir="/tmp") as folder:
        for debians in Path("/usr/lib/postgresql").glob("*/bin"):
            patch.setenv("PATH", str(debians), prepend=os.pathsep)
        require("initdb", "postgres", "createdb")
        if as_owner:
            shutil.chown(folder, "postgres")
        port = str(free_port())
        create = ["initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", folder]
        subprocess.run(create, check=True, capture_output=True, **as_owner)
        with daemon(["postgres", "-D", folder, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"], log, **as_owner):
            add = ["createdb", "-h", "127.0.0.1", "-p", port, "-U", "test", "prefect"]
            wait_for(lambda: subprocess.run(add, capture_output=True, check=False).returncode == 0)
            yield f"postgresql+asyncpg://test@127.0.0.1:{port}/prefect"
