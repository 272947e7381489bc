"""`serve`, and `notify`, which sets up on any server what `serve --notify` does on its own."""

import logging
import os
from argparse import Namespace
from pathlib import Path

from nightbench.choosing import read_cases
from nightbench.errors import InputError
from nightbench.flows.channels import read_channel, require_lasting_server
from nightbench.flows.nights import notify_through
from nightbench.flows.server import Schedule, Watching, serve_locally
from nightbench.store.files import Store
from nightbench.tasks.notify import send

log = logging.getLogger(__name__)

_LEAST_SILENCE_S = 40  # Prefect sends heartbeats no oftener than every 30 s
_LEAST_DEADLINE_S = 10  # the least that an automation can wait


def serve(arguments: Namespace) -> int:
    Store(arguments.store)
    parameters = {"store": arguments.store} if arguments.store else {}
    if arguments.suite:
        file, _ = read_cases(Path(arguments.suite), {})
        parameters["suite"] = str(file.path.absolute())
    channel = read_channel(arguments.notify) if arguments.notify else None
    watching = Watching(_seconds("NIGHTBENCH_SILENCE_S", _LEAST_SILENCE_S), _deadline_s(), channel)
    return serve_locally(arguments.port, parameters, Schedule(arguments.cron, arguments.timezone), watching)


def notify(arguments: Namespace) -> int:
    if bool(arguments.block) == arguments.off:
        raise InputError("give either a block or a webhook's address, or --off")
    require_lasting_server()
    block = notify_through(None if arguments.off else read_channel(arguments.block), _deadline_s())
    if block and (reason := send(block, "nightbench: a test", "News of the nightly benchmarks will arrive here.")):
        raise InputError(f"{block} did not deliver a test message: {reason}; mend it, and run this again")
    log.info("Sent a test message" if block else "The nightly runs and the server will send nothing")
    return 0


def _deadline_s() -> int | None:
    return _seconds("NIGHTBENCH_DEADLINE_S", _LEAST_DEADLINE_S)


def _seconds(variable: str, least: int) -> int | None:
    text = os.environ.get(variable)
    if not text:
        return None
    if not text.isdecimal() or int(text) < least:
        raise InputError(f"{variable} is '{text}'; give whole seconds, at least {least}")
    return int(text)
