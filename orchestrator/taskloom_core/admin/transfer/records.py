"""What an import brings in, whatever file it came from. As JSON, these are also the lines of an export."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from taskloom_core.memory.store import Memory
from taskloom_core.model import limits, times
from taskloom_core.model.field_types import CLOSED_STATES
from taskloom_core.model.inputs import Described, ErrorText, Input, Name, Note, State, Verdict
from taskloom_core.model.options import TaskOptions
from taskloom_core.model.outputs import Attempt, Feedback, GivenVerdict, Output, TaskNote
from taskloom_core.model.schedules import Schedule
from taskloom_core.todos.private_lists import Item, Kind

FORMAT = 2
LABEL = 60  # characters of a title that a report shows
OTHER_FIELDS = "## Other fields from "  # heads the part of a description that keeps what has no place of its own
STARTED = ("running", "verifying", "completed", "failed")
FINISHED = CLOSED_STATES
Count = Annotated[int, Field(ge=0, lt=10**12)]


def optional_timestamp(moment: datetime | None) -> int | None:
    return times.timestamp(moment) if moment else None


def label_of(task_id: str, title: str) -> str:
    """How a report names a task."""
    return f'{task_id} "{title[:LABEL]}"'


class Counters(Input):
    """What the engine remembers between attempts."""

    failures: Count | None = None
    losses: Count | None = None
    resets: Count | None = None
    numbered: bool | None = None
    expanded: bool | None = None
    reopened: bool | None = None
    closed: bool | None = None
    cancelled: bool | None = None
    fate: Literal["done", "needless", "excused", "failed", "stopped", "bypassed"] | None = None
    by_rule: Literal["own", "container"] | None = None
    checked: Literal["passed", "failed"] | None = None
    failed_checks: Count | None = None
    round: Count | None = None
    is_being_checked: bool | None = None
    is_question: bool | None = None
    is_hook: bool | None = None
    is_lease_paused: bool | None = None  # by a question, so it is claimed although its lease has no end


class SignalRecord(Input):
    name: Name
    by: str
    at: datetime
    payload: Any = None


class Standing(Input):
    state: State = "pending"
    attempts: Count = 0
    last_error: ErrorText | None = None
    claimed_by: str | None = None
    started_at: datetime | None = None
    lease_expires_at: datetime | None = None  # only an agent's claim has one, and format 1 leaves it out
    scheduled_for: datetime | None = None
    progress: Note | None = None
    open_questions: Count | None = None


class TaskRecord(Described, TaskOptions):
    """A task as the tools show it. Its ids are the file's own, and need only be unique within that."""

    id: str
    created_at: datetime | None = None
    completed_at: datetime | None = None
    execution_status: Standing = Field(default_factory=lambda: Standing.model_validate({}))
    group_id: str | None = None  # no limit, since an import adds hyphens to a name that is taken
    fingerprint: Name | None = None  # of the plan that a named group was made from
    parent_id: str | None = None
    execution_order: Count | None = None
    subtask_count: Count | None = None
    dependencies: list[str] = []
    sources: dict[str, str] = {}  # in format 1, the task that each fromTask in its params means
    result: Any = None
    history: Annotated[list[Attempt], Field(max_length=limits.HISTORY + 1)] = []
    notes: Annotated[list[TaskNote], Field(max_length=limits.NOTES)] = []
    verification_status: Verdict | None = None
    verification_notes: Note | None = None
    linked_memories: list[str] = []
    counters: Counters | None = None
    key: Name | None = None
    verdict: GivenVerdict | None = None
    feedback: Annotated[list[Feedback], Field(max_length=limits.FEEDBACK)] = []
    options: Annotated[list[str], Field(max_length=limits.OPTIONS)] = []
    asked_by: str | None = None
    signals: Annotated[list[SignalRecord], Field(max_length=limits.SIGNALS)] = []

    @property
    def state(self) -> State:
        return self.execution_status.state

    @property
    def label(self) -> str:
        return label_of(self.id, self.title)


@dataclass(slots=True)
class Entry:
    """A task's place in the graph, which is all of it that an import keeps in memory. `key` finds the rest."""

    key: int
    id: str
    title: str
    created: int | None
    state: State
    parent_id: str | None
    group_id: str | None
    execution_order: int | None
    subtask_count: int | None
    dependencies: list[str]
    has_handler: bool
    runs_once: bool
    is_held: bool  # if it is running, a worker or an agent holds it, and it was not just started by hand
    run_when: str | None = None
    told_fate: str | None = None  # see lua/model/fates.lua
    was_interrupted: bool = False  # it was running, and its worker or agent is not part of the import
    is_sent_back: bool = False  # it has to be done again, so its outcome in the file is dropped

    @classmethod
    def of(cls, task: TaskRecord, key: int) -> "Entry":
        config = task.execution_config
        has_handler, status, counters = bool(config and config.handler), task.execution_status, task.counters
        is_claimed = has_handler or bool(status.lease_expires_at or (counters and counters.is_lease_paused))
        return cls(
            key=key,
            id=sys.intern(task.id),
            title=task.title,
            created=optional_timestamp(task.created_at),
            state=task.state,
            parent_id=task.parent_id and sys.intern(task.parent_id),
            group_id=None if task.parent_id else task.group_id,
            execution_order=task.execution_order,
            subtask_count=task.subtask_count,
            dependencies=[*map(sys.intern, task.dependencies)],
            has_handler=has_handler,
            runs_once=bool(config and not config.retry_on_failure),
            is_held=task.subtask_count is None and is_claimed and not (counters and counters.is_being_checked),
            run_when=task.run_when,
            told_fate=counters.fate if counters else None,
        )

    @property
    def fate(self) -> str:
        return "done" if self.state == "completed" else self.told_fate or "open"

    @property
    def is_finished(self) -> bool:
        """Whether its container can be completed as it is."""
        return self.state in FINISHED or self.fate == "excused"

    @property
    def label(self) -> str:
        return label_of(self.id, self.title)


class MemoryEntry(NamedTuple):
    key: int
    id: str
    created_at: datetime


class SpaceRecord(Input):
    user: Name
    kind: Kind
    last_number: Count
    focus: int | None = None
    items: Annotated[list[Item], Field(max_length=limits.OUTLINE_ITEMS)]


class ScheduleRecord(Schedule):
    from_file: bool = False


class Header(Input):
    format: int
    workspace: str
    last_task: Count
    last_memory: Count


@dataclass
class Cargo:
    """Readers fill the lists. An import goes through the methods, so that an export can leave its records on disk."""

    source: Literal["Taskloom", "Aiya-todo", "MemTask", "Task Master"]
    tasks: list[TaskRecord] = field(default_factory=list)
    memories: list[Memory] = field(default_factory=list)
    header: Header | None = None  # only our own exports have one, and only they keep their ids
    made_mains: list[TaskRecord] = field(default_factory=list)  # those tasks that stand for a tag or a group's name
    remarks: list[str] = field(default_factory=list)
    task_remarks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # shown for new tasks only

    def entries(self) -> list[Entry]:
        return [Entry.of(task, key) for key, task in enumerate(self.tasks)]

    def task(self, key: int) -> TaskRecord:
        return self.tasks[key]

    def memory_entries(self) -> list[MemoryEntry]:
        return [MemoryEntry(key, one.id, one.metadata.created_at) for key, one in enumerate(self.memories)]

    def memory(self, key: int) -> Memory:
        return self.memories[key]

    def spaces(self) -> Iterator[SpaceRecord]:
        return iter(())

    def schedules(self) -> Iterator[ScheduleRecord]:
        return iter(())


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
    schedules: int | None = None
    already_there: int
    left_out: list[LeftOut]
    remarks: list[str]
