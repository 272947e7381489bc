"""`serve`."""

import os
from argparse import Namespace
from pathlib import Path

from nightbench.choosing import read_cases
from nightbench.errors import InputError
from nightbench.flows.server import Schedule, serve_locally
from nightbench.store.files import Store

# Prefect sends heartbeats no oftener than every 30 s.
_LEAST_SILENCE_S = 40


def serve(arguments: Namespace) -> int:
    Store(arguments.store)
    parameters = {"store": arguments.store} if arguments.store else {}
    if arguments.suite:
        file, _ = read_cases(Path(arguments.suite), {})
        parameters["suite"] = str(file.path.absolute())
    return serve_locally(arguments.port, parameters, Schedule(arguments.cron, arguments.timezone), _silence_s())


def _silence_s() -> int | None:
    text = os.environ.get("NIGHTBENCH_SILENCE_S")
    if not text:
        return None
    if not text.isdecimal() or int(text) < _LEAST_SILENCE_S:
        raise InputError(f"NIGHTBENCH_SILENCE_S is '{text}'; give whole seconds, at least {_LEAST_SILENCE_S}")
    return int(text)
