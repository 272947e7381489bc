"""For PREFECT_SERVER_EVENTS_CAUSAL_ORDERING: Prefect's own ordering, less its stall after a restart.

A run's change of state is kept from the automations until they have seen the one before, or for 15 minutes.
A server that has restarted never sees it, so a crashed run would wait that long, and so would its completion.
"""

import time
from uuid import UUID

from prefect.server.events.ordering import memory
from prefect.server.events.schemas.events import ReceivedEvent

_LINKED_WITHIN_S = 300  # Prefect links only changes that are closer together than this
_STARTED_S = time.monotonic()
_arrived: set[UUID] = set()  # of those first minutes alone


class CausalOrdering(memory.CausalOrdering):
    async def wait_for_leader(self, event: ReceivedEvent) -> None:
        may_follow_a_restart = time.monotonic() - _STARTED_S < _LINKED_WITHIN_S
        if may_follow_a_restart and event.event.startswith("prefect.flow-run."):
            _arrived.add(event.id)
            # One that did arrive is waited for: events are handled side by side, and could overtake each other.
            if event.follows not in _arrived:
                return
        await super().wait_for_leader(event)
