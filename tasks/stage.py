"""What the benchmark flow's tasks share."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State

from nightbench.store.files import StoreError
from nightbench.tasks.progress import say

P = ParamSpec("P")
R = TypeVar("R")

_OUTAGE_DELAYS_S = [15.0, 60, 180, 600]


def stage(name: str, outlasts_store: bool = False) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Once the jobs have run, a store that is down is worth waiting for: the report is due by morning."""

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        made = task(function).with_options(name=name, cache_policy=NO_CACHE, persist_result=False)
        if not outlasts_store:
            return made
        return made.with_options(
            retries=len(_OUTAGE_DELAYS_S), retry_delay_seconds=_OUTAGE_DELAYS_S, retry_condition_fn=_is_outage
        )

    return decorate


def _is_outage(_task: Any, _run: Any, state: State[Any]) -> bool:
    if is_outage := isinstance(state.data, StoreError) and getattr(state.data, "is_passing", False):
        say(f"Will try again, since {state.data}")
    return is_outage
