"""Plans that are submitted by the clock."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from taskloom_core.model import limits, times
from taskloom_core.model.field_types import HANDLER_PATTERN, Input
from taskloom_core.model.inputs import Plan
from taskloom_core.model.outputs import Outcome, Output

ScheduleName = Annotated[str, Field(pattern=HANDLER_PATTERN, max_length=100)]


class ScheduleRules(Input):
    """All of a schedule but its name and its plan."""

    cron: Annotated[str, Field(max_length=200)] | None = Field(default=None, description="Such as 0 2 * * *")
    every: Annotated[str, Field(max_length=20)] | None = Field(
        default=None, description="In place of cron, such as 10m"
    )
    timezone: Annotated[str, Field(max_length=100)] | None = Field(default=None, description="Such as Europe/Paris")
    inputs: dict[str, Any] | None = None
    overlap: Literal["skip", "allow"] = "skip"
    keep: int = Field(default=100, ge=1, le=100_000, description="How many of its latest runs are kept")

    @model_validator(mode="after")
    def _has_one_timing(self) -> Self:
        if bool(self.cron) == bool(self.every):
            raise ValueError("Give either cron or every")
        if self.every and not 1 <= times.duration(self.every) <= 12 * limits.SECONDS:
            raise ValueError("every must be from 1s to 360d")
        return self


class Schedule(ScheduleRules):
    name: ScheduleName
    plan: Plan


class ScheduleStatus(Output):
    name: str
    cron: str | None = None
    every: str | None = None
    timezone: str
    overlap: Literal["skip", "allow"]
    keep: int
    from_file: bool
    next_run_at: datetime
    last_run_at: datetime | None = None
    last_group_id: str | None = None
    last_outcome: Outcome | None = None
    last_skipped_at: datetime | None = None  # a tick found the run before it still going
    last_error: str | None = None


class Schedules(Output):
    schedules: list[ScheduleStatus]
    warnings: list[str] | None = None
