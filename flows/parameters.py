"""What the flows' parameters have in common."""

from datetime import UTC
from typing import Any

from prefect.runtime import flow_run
from pydantic import StrictInt

from nightbench.suite.overrides import from_text

# Prefect's command line sends `-p tag=1234567` as a number, and commit ids can be all digits.
Label = str | StrictInt | None
Overrides = str | dict[str, Any] | None


def text_of(label: Label) -> str | None:
    return None if label is None else str(label).strip() or None


def mapping_of(overrides: Overrides) -> dict[str, Any]:
    return from_text(overrides) if isinstance(overrides, str) else overrides or {}


def run_id_of(given: Label, prefix: str = "") -> str:
    """One that is not given is the same for a retry of this flow run, which therefore resumes."""
    return text_of(given) or f"{prefix}{flow_run.scheduled_start_time.astimezone(UTC):%Y%m%d-%H%M%S}-{flow_run.id[-6:]}"
