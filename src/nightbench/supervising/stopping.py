"""Ends all of a site's jobs."""

from collections.abc import Callable

import tenacity

from nightbench.backends.contract import Backend, Unreachable
from nightbench.errors import InputError

# Prefect kills a cancelled flow after 30 s.
_RETRYING = tenacity.retry(
    retry=tenacity.retry_if_exception_type(Unreachable),
    wait=tenacity.wait_exponential(0.5),
    stop=tenacity.stop_after_attempt(4) | tenacity.stop_after_delay(10),
    reraise=True,
)


def stop_jobs(backend: Backend, say: Callable[[str], None]) -> int | None:
    """How many there were; None if the back end did not answer."""
    try:
        return _cancel_all(backend)
    except (Unreachable, InputError, OSError) as error:
        say(f"Jobs may be left, which the next sweep will end: {error}")
        return None


@_RETRYING
def _cancel_all(backend: Backend) -> int:
    if handles := backend.find():
        backend.cancel(handles)
    return len(handles)
