"""`nightbench run` with Prefect's temporary server."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from jobs import EMIT, counting, pids_in, until
from support import is_alive, wait_for, write


@pytest.fixture
def start(tmp_path, bare_python):
    entry = {"command": ["python", "-c", f"{counting(tmp_path / 'pids')}\n{until(tmp_path / 'go')}\n{EMIT}"]}
    write(tmp_path / "suite.yaml", json.dumps({"python": str(bare_python), "benchmarks": {"job": entry}}))
    flows = []

    def flow_and_its_server():
        env = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_CLIENT_MAX_RETRIES": "0"}
        command = [sys.executable, "-m", "nightbench", "run", "suite.yaml", "--run-id", "r1", "--json"]
        with (tmp_path / "flow.log").open("w") as log:
            flows.append(subprocess.Popen(command, cwd=tmp_path, env=env, stdout=log, stderr=log))
        wait_for(lambda: "Run r1" in (tmp_path / "flow.log").read_text() and pids_in(tmp_path / "pids"), 300)
        (server,) = (each for each in psutil.Process(flows[-1].pid).children() if "uvicorn" in each.cmdline())
        return flows[-1], server

    yield flow_and_its_server
    (tmp_path / "go").touch()
    for flow in flows:
        flow.kill()
        flow.wait()


def test_a_killed_flow_leaves_no_server_and_a_killed_server_costs_no_result(start, tmp_path):
    flow, server = start()
    flow.kill()
    wait_for(lambda: not is_alive(server.pid))
    flow, server = start()
    server.kill()
    (tmp_path / "go").touch()
    wait_for(lambda: '"cases"' in (tmp_path / "flow.log").read_text() or flow.poll() is not None, 180)
    said = (tmp_path / "flow.log").read_text()  # Prefect then spends a minute or two on its last events
    assert ('"cases": {"ok": 1}' in said, "Traceback" in said, len(pids_in(tmp_path / "pids"))) == (True, False, 1)
