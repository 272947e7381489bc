"""Who is watching a run's jobs, and all that a sweep needs to end them."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict

from nightbench.schemas.plan import Site


class Claim(BaseModel):
    model_config = ConfigDict(frozen=True)

    store: str
    sites: list[Site]
    began: datetime  # the deadline counts from here, however often the flow dies
    deadline_s: float | None
    seen: datetime
    machine: str
    flow_run: str
    server: str  # Prefect's
    is_held: bool = True  # false once its flow has left in good order
    is_over: bool = False  # published or cancelled, but jobs may be left

    @property
    def run_id(self) -> str:
        return self.sites[0].run_id
