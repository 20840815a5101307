"""What callers get back. `dump()` gives the camelCase form that tools and commands print."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from pydantic import Field, field_serializer

from taskloom_core.model import references
from taskloom_core.model.field_types import Model, Priority, RunWhen, State, Verdict, Via
from taskloom_core.model.memories import Memory
from taskloom_core.model.options import ExecutionConfig, TaskOptions

Outcome = Literal["running", "completed", "failed", "cancelled", "skipped", "stalled", "waiting"]
Ending = Literal[
    "completed",
    "failed",
    "lost",
    "interrupted",
    "released",
    "abandoned",
    "cancelled",
    "expanded",
    "rejected",
    "skipped",
    "checked",
]


class Output(Model):
    def dump(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class Row(Output):
    """A task in a list. Only lists that explain or offer work fill more than the first three fields."""

    id: str
    title: str
    state: State
    priority: Priority | None = None
    handler: str | None = None
    group_id: str | None = None
    parent_id: str | None = None
    container: bool | None = None
    claimed_by: str | None = None
    error: str | None = None
    dependencies: list[str] | None = None
    assignee: str | None = None
    run_when: RunWhen | None = None
    allow_failure: bool | None = None
    signal: str | None = None
    check: str | None = None
    verifier: str | None = None
    check_task: str | None = None  # the task that is checking its work


class Attempt(Output):
    attempt: int
    outcome: Ending
    by: str
    started_at: datetime
    ended_at: datetime
    directory: str | None = None
    error: str | None = None
    traceback: str | None = None
    reason: str | None = None  # for which it was skipped
    via: str | None = None  # the interface of whoever rejected it, or "check"


class Feedback(Output):
    """What a check, a verdict or an answer has said to whoever does the work next."""

    kind: Literal["check", "verdict", "answer"]
    by: str
    at: datetime
    question: str | None = None
    text: str


class GivenVerdict(Output):
    by: str
    via: Via
    at: datetime


class TaskNote(Output):
    at: datetime
    by: str
    text: str


class ExecutionStatus(Output):
    state: State
    attempts: int
    last_error: str | None = None
    claimed_by: str | None = None
    started_at: datetime | None = None
    lease_expires_at: datetime | None = None
    scheduled_for: datetime | None = None
    progress: str | None = None
    held: str | None = None  # why, if it is by something other than dependencies
    open_questions: int | None = None


class Task(Output, TaskOptions):
    id: str
    title: str
    completed: bool
    created_at: datetime
    execution_status: ExecutionStatus
    group_id: str | None = None
    parent_id: str | None = None
    execution_order: int | None = None
    subtask_count: int | None = None
    dependencies: list[str] | None = None
    blocked_by: list[str] | None = None
    root_causes: list[Row] | None = None
    result: Any = None
    history: list[Attempt] | None = None
    notes: list[TaskNote] | None = None
    verification_status: Verdict | None = None
    verification_notes: str | None = None
    linked_memories: list[str] | None = None
    completed_at: datetime | None = None
    key: str | None = None
    verdict: GivenVerdict | None = None
    feedback: list[Feedback] | None = None
    options: list[str] | None = None  # of a question
    asked_by: str | None = None  # the task that waits for its answer
    checks: str | None = None  # the task whose work it checks

    _options_after: ClassVar[dict[str, str]] = {
        "description": "execution_status",
        "verification_method": "notes",
        "execution_config": "root_causes",
    }

    @property
    def state(self) -> State:
        return self.execution_status.state

    @property
    def has_container_result(self) -> bool:
        """Whether its result is the list of its children's."""
        return self.subtask_count is not None and self.state in ("completed", "verifying")


class FilledConfig(ExecutionConfig):
    """Its params are what the work is to be done with: results have replaced references, and nothing is wrapped."""

    params: Any = None

    @field_serializer("params", when_used="json")
    def _as_they_are(self, params: Any) -> Any:
        return references.to_document(params, protect_data=False)


class Claim(Task):
    """A claimed task, with what its holder needs to do it."""

    claim_token: str
    execution_config: FilledConfig | None = None
    dependency_results: dict[str, Any] | None = None
    earlier_errors: list[str] | None = None
    memories: list[Memory] | None = None
    cut: str | None = None  # only in a tool's reply that had no room for the task's fields


class Page(Output):
    tasks: list[Row]
    next_cursor: str | None = None


class Added(Output):
    task_ids: list[str]
    keys: dict[str, str] | None = None  # each key's task
    warnings: list[str] | None = None


class Group(Added):
    group_id: str
    main_task_id: str
    created: bool = True  # False if a plan of that name was there already


class Effects(Output):
    """What a change set off. `unblocked` names the first 100, and `unblocked_count` appears past that."""

    unblocked: list[Row]
    unblocked_count: int | None = None
    auto_completed: list[str]


class Change(Effects):
    """`cancelled`, `skipped` and `retried` name the first 1,000 tasks, if that was more than the task itself.

    `redone` are the tasks with a `runWhen` that were reset, since what they follow is to run again.
    """

    task: Task
    cancelled: list[str] | None = None
    cancelled_count: int | None = None
    skipped: list[str] | None = None
    retried: list[str] | None = None
    redone: list[str] | None = None


class Signalled(Output):
    group_id: str
    completed: list[str]  # the first 1,000 tasks that were waiting for it


class Inbox(Output):
    """Questions, people's tasks and work that awaits a verdict. `count` includes those past the limit."""

    tasks: list[Task]
    count: int


class Affected(Output):
    """The first 1,000 ids, and how many there were."""

    ids: list[str]
    count: int

    def dump_as(self, verb: str) -> dict[str, Any]:
        """As tools and commands print it, with the ids named for what was done to them."""
        shown = self.dump()
        return {verb: shown.pop("ids")} | shown


class Deletion(Affected, Effects):
    pass


class Status(Output):
    """A group, or some chosen tasks, which have no `group_id` or `main_task`."""

    group_id: str | None = None
    outcome: Outcome
    reason: str | None = None
    counts: dict[State, int]
    main_task: Task | None = None
    waiting_for: list[Row] | None = None
    root_causes: list[Row] | None = None
    missing_handlers: list[str] | None = None
    tasks: list[Row]
    next_cursor: str | None = None
    results: dict[str, Any] | None = None  # only from a wait for chosen tasks


class Progress(Output):
    """The least that says how far some work has come, and which events can change that."""

    outcome: Outcome
    counts: dict[State, int]
    event: str
    main_id: str | None = None
    outside: bool = False
    reason: str | None = None  # only when workers are suspended


class GroupSummary(Output):
    main_task: Row
    outcome: Outcome
    reason: str | None = None  # only when workers are suspended
    counts: dict[State, int]


class Overview(Output):
    counts: dict[State, int]
    groups: list[GroupSummary]
    next_cursor: str | None = None


class Handler(Output):
    name: str
    kind: Literal["function", "command", "mcp"] | None = None
    description: str | None = None
    parameters: dict[str, Any] | None = None
    directory: str | None = None
    live_workers: int
    waiting: int
    running: int
    limit: dict[str, int] | None = None


class Worker(Output):
    name: str
    host: str | None
    state: str
    completed: int
    failed: int


class Briefing(Output):
    """Where an agent left off."""

    workspace: str
    notice: str | None = None
    claims: list[Claim]
    abandoned: list[Row] | None = None  # claims of clients that have gone
    counts: dict[State, int]
    recent: list[Row] = Field(description="Newest first")
    ready: list[Row]
    stuck: list[Row]
    awaiting_verdict: list[Row]
