"""A Prefect server of the benchmarks' own, so that they touch nothing of the user's."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx

from nightbench import telemetry


class Server:
    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.api = f"http://127.0.0.1:{self._port}/api"
        os.environ.update(PREFECT_HOME=str(folder / "prefect"), PREFECT_API_URL=self.api)
        telemetry.opt_out()
        self.start()

    def start(self) -> None:
        command = [sys.executable, "-m", "prefect", "server", "start", "--host=127.0.0.1", f"--port={self._port}"]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while self._process.poll() is None:
            with contextlib.suppress(httpx.TransportError):
                if httpx.get(f"{self.api}/health", trust_env=False).is_success:
                    return
            time.sleep(0.2)
        raise SystemExit("Prefect's server did not start")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
