"""What an import brings in, whatever file it came from. As JSON, these are also the lines of an export."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from orchestrator import limits
from orchestrator.inputs import Described, ErrorText, ExecutionConfig, Input, Name, Note, State, Verdict
from orchestrator.memory.store import Memory
from orchestrator.models import Attempt, Output, TaskNote
from orchestrator.outlines import Item, Kind

FORMAT = 2
OTHER_FIELDS = "## Other fields from "  # heads the part of a description that keeps what has no place of its own
STARTED = ("running", "verifying", "completed", "failed")
FINISHED = ("completed", "cancelled")
Count = Annotated[int, Field(ge=0, lt=10**12)]


class Counters(Input):
    """What the engine remembers between attempts."""

    failures: Count | None = None
    losses: Count | None = None
    resets: Count | None = None
    numbered: bool | None = None
    expanded: bool | None = None
    reopened: bool | None = None


class Standing(Input):
    state: State = "pending"
    attempts: Count = 0
    last_error: ErrorText | None = None
    claimed_by: Name | None = None
    started_at: datetime | None = None
    scheduled_for: datetime | None = None
    progress: Note | None = None


class TaskRecord(Described):
    """A task as the tools show it. Its ids are the file's own, and need only be unique within that."""

    id: str
    created_at: datetime | None = None
    completed_at: datetime | None = None
    execution_status: Standing = Field(default_factory=lambda: Standing.model_validate({}))
    group_id: Name | None = None
    parent_id: str | None = None
    execution_order: Count | None = None
    subtask_count: Count | None = None
    dependencies: list[str] = []
    execution_config: ExecutionConfig | None = None
    sources: dict[str, str] = {}  # in format 1, the task that each fromTask in its params means
    result: Any = None
    history: Annotated[list[Attempt], Field(max_length=limits.HISTORY + 1)] = []
    notes: Annotated[list[TaskNote], Field(max_length=limits.NOTES)] = []
    verification_status: Verdict | None = None
    verification_notes: Note | None = None
    linked_memories: list[str] = []
    counters: Counters | None = None

    @property
    def state(self) -> State:
        return self.execution_status.state

    @property
    def label(self) -> str:
        return f'{self.id} "{self.title[:60]}"'


class SpaceRecord(Input):
    user: Name
    kind: Kind
    last_number: Count
    focus: int | None = None
    items: Annotated[list[Item], Field(max_length=limits.OUTLINE_ITEMS)]


class Header(Input):
    format: int
    workspace: str
    last_task: Count
    last_memory: Count


@dataclass
class Cargo:
    source: Literal["Taskloom", "Aiya-todo", "MemTask", "Task Master"]
    tasks: list[TaskRecord] = field(default_factory=list)
    memories: list[Memory] = field(default_factory=list)
    spaces: list[SpaceRecord] = field(default_factory=list)
    header: Header | None = None  # only our own exports have one, and only they keep their ids
    made_mains: list[TaskRecord] = field(default_factory=list)  # those tasks that stand for a tag or a group's name
    remarks: list[str] = field(default_factory=list)
    task_remarks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # made if the task is new


class LeftOut(Output):
    task: str
    dependency: str
    reason: str


class Report(Output):
    source: str
    dry_run: bool
    tasks: int
    memories: int
    private_items: int
    already_there: int
    left_out: list[LeftOut]
    remarks: list[str]
