"""Prefect's server, a worker and our deployments, on loopback."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import httpx
from prefect.blocks.core import Block
from prefect.client.schemas.schedules import CronSchedule
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from pydantic import ValidationError
from ruamel.yaml import YAML

from nightbench.errors import InputError
from nightbench.flows.children import Supervised
from nightbench.flows.nights import notify_through, recover_nights
from nightbench.flows.resuming import recover_runs, register_automations

log = logging.getLogger(__name__)

_POOL = "nightbench"
_BENCHMARK = "nightbench.flows.benchmark.benchmark"
_WITH_SUITE = (_BENCHMARK, "nightbench.flows.ab.ab")  # a bisection takes its suite from the alert
_START_LIMIT_S = 180


@dataclass(frozen=True)
class Schedule:
    """What is None stays as in deployments/prefect.yaml."""

    cron: str | None
    timezone: str | None


@dataclass(frozen=True)
class Watching:
    """A limit that is None stays as in the automations' files."""

    silence_s: int | None = None
    deadline_s: int | None = None
    channel: Block | str | None = None


def serve_locally(port: int, parameters: Mapping[str, str], schedule: Schedule, watching: Watching) -> int:
    """Until a signal stops it, or the server or the worker keeps dying."""
    _require_free(port)
    address = f"http://127.0.0.1:{port}"
    env = os.environ | {"PREFECT_API_URL": f"{address}/api", "PREFECT_SERVER_UI_API_URL": f"{address}/api"}
    env.setdefault("PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT", "false")
    env.setdefault("PREFECT_SERVER_EVENTS_CAUSAL_ORDERING", "nightbench.flows.ordering")
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        definitions = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "prefect.yaml"
        _write_deployments(definitions, parameters, schedule)
        api = stack.enter_context(httpx.Client(base_url=f"{address}/api", auth=_login(), trust_env=False, timeout=30))
        log.info("Starting Prefect's server")
        command = _command(["server", "start", "--host", "127.0.0.1", "--port", str(port)])
        server = stack.enter_context(Supervised("Prefect's server", command, env, quiet=True))
        if not _prepare(server, api, watching.silence_s):
            raise InputError(f"Prefect's server did not start at {address}; see its log above")
        stack.enter_context(temporary_settings({PREFECT_API_URL: f"{address}/api"}))
        log.info("Registering the deployments")
        _prefect(["work-pool", "create", _POOL, "--type", "process", "--overwrite"], env)
        _prefect(["deploy", "--all", "--prefect-file", str(definitions)], env)
        notify_through(watching.channel, watching.deadline_s)
        command = _command(["worker", "start", "--pool", _POOL])
        worker = stack.enter_context(Supervised("Prefect's worker", command, env))
        log.info("Ready: the UI is at %s, and Ctrl-C stops it. For other commands:", address)
        log.info("  export PREFECT_API_URL=%s/api", address)
        while True:
            # The server first: a worker cannot start without it.
            while server.revive():
                if _prepare(server, api, watching.silence_s):
                    with contextlib.suppress(httpx.HTTPError):  # it has died again
                        recover_nights()
            worker.revive()
            time.sleep(0.5)
    return 0


def _require_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used ({error}); choose another with --port") from None


def _write_deployments(path: Path, parameters: Mapping[str, str], schedule: Schedule) -> None:
    yaml = YAML(typ="safe")
    project = yaml.load((files("nightbench.deployments") / "prefect.yaml").read_text())
    for deployment in project["deployments"]:
        deployment.setdefault("parameters", {})
        taken = ("store", "suite") if deployment["entrypoint"] in _WITH_SUITE else ("store",)
        deployment["parameters"] |= {name: value for name, value in parameters.items() if name in taken}
        if deployment["entrypoint"] != _BENCHMARK:
            continue
        for each in deployment.get("schedules", []):
            each |= {name: value for name, value in vars(schedule).items() if value}
            try:
                CronSchedule(**each)
            except ValidationError as error:
                raise InputError(f"the schedule is not valid: {error.errors()[0]['msg'][:200]}") from None
    yaml.dump(project, path)


def _command(arguments: list[str]) -> list[str]:
    return [sys.executable, "-m", "prefect", "--no-prompt", *arguments]


def _prefect(arguments: list[str], env: Mapping[str, str]) -> None:
    done = subprocess.run(_command(arguments), env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(f"`prefect {' '.join(arguments)}` failed:\n{done.stdout}{done.stderr}")


def _login() -> tuple[str, str] | None:
    secret = get_current_settings().api.auth_string
    if not secret:
        return None
    user, _, password = secret.get_secret_value().partition(":")
    return user, password


def _prepare(server: Supervised, api: httpx.Client, silence_s: int | None) -> bool:
    """Waits for the server, and sets it to resume runs. False if it died meanwhile."""
    deadline = time.monotonic() + _START_LIMIT_S
    while server.alive:
        try:
            api.get("/health").raise_for_status()
            register_automations(api, silence_s)
            recover_runs(api)
        except httpx.HTTPError as error:  # it is not up yet, or SQLite is busy
            refused = isinstance(error, httpx.HTTPStatusError) and error.response.is_client_error
            if refused or time.monotonic() > deadline:
                raise InputError(f"Prefect's server at {api.base_url} cannot be set up: {error}") from None
            time.sleep(0.2)
        else:
            return True
    return False
