"""Flows in this process, for the commands."""

import contextlib
import logging
import subprocess
from collections.abc import Iterator
from typing import Any

import httpx
from prefect import get_client
from prefect.settings import get_current_settings

from nightbench.errors import InputError
from nightbench.flows.benchmark import CALLER, Caller, Published, RunFailed, benchmark
from nightbench.flows.claiming import RunCancelled
from nightbench.redaction import note_variables, scrub_all

log = logging.getLogger(__name__)
_guards: list[subprocess.Popen[bytes]] = []  # kept, since each acts once its pipe closes


@contextlib.contextmanager
def in_this_process() -> Iterator[None]:
    _require_server()
    try:
        yield
    except RunCancelled:
        raise KeyboardInterrupt from None
    except httpx.HTTPError as error:
        raise InputError(f"Prefect's server stopped answering ({error}); the same --run-id resumes") from None


def run_here(overrides: dict[str, Any], **parameters: Any) -> Published:
    """What is in the store counts, even if Prefect's server is gone by then."""
    with in_this_process():
        note_variables(overrides)
        token = CALLER.set(caller := Caller(overrides))
        try:
            published: Published = benchmark(**parameters, overrides=scrub_all(overrides))
            return published
        except RunFailed as failure:
            return failure.published
        except httpx.HTTPError:
            if not caller.published:
                raise
            log.warning("Prefect's server stopped answering, and does not know that the run has ended")
            return caller.published
        finally:
            CALLER.reset(token)


def _require_server() -> None:
    settings = get_current_settings()
    if url := settings.api.url:
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise InputError(
                    f"Prefect's server at {url} does not answer ({error}); start it, or unset PREFECT_API_URL"
                )
    elif settings.server.ephemeral.enabled and not _guards:
        _start_temporary_server()


def _start_temporary_server() -> None:
    """Prefect would start the same one, but leave it running for ever if this process were killed."""
    from prefect.server.api.server import SubprocessASGIServer

    (server := SubprocessASGIServer()).start()
    assert server.server_process
    guard = ["sh", "-c", 'read _; kill "$0"', str(server.server_process.pid)]
    quiet = subprocess.DEVNULL
    _guards.append(subprocess.Popen(guard, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True))
