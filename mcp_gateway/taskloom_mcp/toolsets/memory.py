"""The `memory` toolset: the workspace's memories, and its tasks in the terms of a tracker."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field

from taskloom_core import ConflictError, Task, TaskloomError
from taskloom_core.model import limits
from taskloom_core.model.inputs import (
    Description,
    DueDate,
    Ids,
    ItemId,
    Move,
    Note,
    Priority,
    State,
    Tags,
    TaskId,
    Title,
)
from taskloom_core.model.memories import Memory
from taskloom_core.model.outputs import Row
from taskloom_mcp.tools import replies
from taskloom_mcp.tools.arguments import Arguments
from taskloom_mcp.tools.toolset import Call, NoArguments, Reply, SnakeCase, Toolset, required

memory = Toolset(
    "memory",
    "memory_tool keeps what is worth remembering about this project, for every agent: search it before you start, and "
    "add decisions and findings as you go. task_tool keeps the project's tasks, which can link to memories. overview "
    "says how things stand.",
    lambda tasks: tasks.memories.build_index(),
)

Operation = Literal["create", "read", "update", "search", "list", "delete"]
Status = Literal["todo", "in_progress", "completed", "cancelled"]

_STATES: dict[Status, list[State]] = {
    "todo": ["pending", "scheduled", "ready", "failed"],
    "in_progress": ["running", "verifying"],
    "completed": ["completed"],
    "cancelled": ["cancelled", "skipped"],
}
_STATUSES = {state: status for status, states in _STATES.items() for state in states}
_MOVES: dict[Status, Move] = {
    "todo": "pending",
    "in_progress": "running",
    "completed": "completed",
    "cancelled": "cancelled",
}
_OVERVIEW_ROWS = 5
_PREVIEW = 300  # bytes
_SEARCH_BYTES = 9_000  # of content, shared between the matches


class Common(SnakeCase):
    operation: Operation
    query: Title | None = None
    tags: Tags | None = None
    limit: int | None = Field(None, ge=1, le=limits.PAGE)
    cursor: Title | None = None


class MemoryArguments(Common):
    id: ItemId | None = None
    content: Description | None = None
    summary: Note | None = None


class TaskArguments(Common):
    id: TaskId | None = None
    title: Title | None = None
    description: Description | None = None
    status: Status | None = None
    priority: Priority | None = None
    due_date: DueDate | None = None
    linked_memories: Annotated[list[ItemId], Field(max_length=limits.LINKS)] | None = None
    depends_on: Ids | None = None
    progress_note: Note | None = None
    force: bool = Field(False, description="Delete it although it has subtasks or dependents")


def _only_reads(args: Common) -> bool:
    return args.operation in ("read", "search", "list")


def _is_update(given: Arguments) -> bool:
    return str(given.get("operation")).strip().lower() == "update"


def _memory(found: Memory, most: int = replies.PART_BYTES, start: int = 0) -> Reply:
    content = replies.portion(found.content, start, f"operation=read id={found.id}", most)
    return found.model_dump(mode="json", exclude_none=True) | {"content": content}


@memory.tool("memory_tool", "destroys", reading=_only_reads, updating=_is_update)
def memory_tool(call: Call, args: MemoryArguments) -> Reply:
    """Keep and find memories. Operations: create {content, summary, tags}; search {query, limit, tags}, best first;
    list {tags}, newest first; read, update and delete {id}."""
    memories = call.tasks.memories
    if args.operation == "create":
        found = memories.add(required(args.content, "content"), args.summary, args.tags)
    elif args.operation == "search":
        best = memories.best_matches(required(args.query, "query"), args.limit or 10, args.tags)
        most = max(_PREVIEW, _SEARCH_BYTES // max(len(best), 1))
        return {"memories": [_memory(one, most) for one in memories.existing(best, most_bytes=most)]}
    elif args.operation == "list":

        def page(rows: int) -> Reply:
            listed, cursor = memories.page(args.tags, rows, args.cursor, most_bytes=_PREVIEW)
            return {"memories": [_memory(one, _PREVIEW) for one in listed]} | ({"nextCursor": cursor} if cursor else {})

        return replies.paged(args.limit or 50, page)
    elif args.operation == "update":
        found = memories.update(required(args.id, "id"), args.content, args.summary, args.tags)
    else:
        found = memories.get(required(args.id, "id"))
        if args.operation == "delete":
            memories.delete(found.id)
        elif args.cursor:
            return {"memory": _memory(found, start=replies.offset(args.cursor))}
    return {"memory": _memory(found)}


def _row(row: Row) -> Reply:
    return {
        "id": row.id,
        "title": row.title,
        "status": _STATUSES[row.state],
        "state": row.state,
        "priority": row.priority,
    }


def _task(call: Call, task: Task) -> Reply:
    shown = task.dump()
    view = {
        "id": task.id,
        "title": task.title,
        "description": task.description,
        "status": _STATUSES[task.state],
        "state": task.state,
        "priority": task.priority,
        "tags": task.tags or [],
        "due_date": task.due_date,
        "linked_memories": [one.id for one in call.tasks.memories.existing(task.linked_memories or (), most_bytes=0)],
        "depends_on": task.dependencies or [],
        "blocked_by": task.blocked_by,
        "progress_notes": [f"{note['at']}: {note['text']}" for note in shown.get("notes", ())],
        "last_error": task.execution_status.last_error,
        "created_at": shown["createdAt"],
        "completed_at": shown.get("completedAt"),
    }
    return {"task": {name: value for name, value in view.items() if value is not None}}


def _list(call: Call, args: TaskArguments) -> Reply:
    query = required(args.query, "query") if args.operation == "search" else args.query
    states = args.status and _STATES[args.status]

    def page(rows: int) -> Reply:
        wanted = {"query": query, "tags": args.tags, "limit": rows, "cursor": args.cursor}
        found = call.tasks.cards(wanted, priority=args.priority, among=states)
        return {"tasks": [*map(_row, found.tasks)]} | ({"nextCursor": found.next_cursor} if found.next_cursor else {})

    return replies.paged(args.limit or 50, page)


@memory.tool("task_tool", "destroys", reading=_only_reads, updating=_is_update)
def task_tool(call: Call, args: TaskArguments) -> Reply:
    """Keep the project's tasks. Operations: create {title, ...}; update {id, status, progress_note, ...}; read and
    delete {id}; list {status, priority, tags}; search {query}. A task can't start before its depends_on complete."""
    if args.operation in ("list", "search"):
        return _list(call, args)
    tasks = call.tasks
    fields: dict[str, Any] = args.model_dump(include={"title", "description", "priority", "tags", "due_date"})
    fields["dependencies"] = args.depends_on
    if args.operation == "create":
        task = tasks.add(fields | {"title": required(args.title, "title")}, memories=args.linked_memories)
        if args.status in (None, "todo") and not args.progress_note:
            return _task(call, task)
        fields = {}
    else:
        task = tasks.get(required(args.id, "id"), container_result=False)
    if args.operation == "delete":
        tasks.delete(task.id, force=args.force)
    elif args.operation != "read":
        # Saying that one's own task is still in progress is no second start.
        unchanged = args.status == "in_progress" and task.execution_status.claimed_by == tasks.user
        move = None if unchanged or not args.status else _MOVES[args.status]
        if move == "running" and task.state in ("completed", "cancelled", "skipped", "failed"):
            raise ConflictError(f"{task.id} is {task.state}. Set its status to todo first.")
        try:
            task = tasks.update(
                task.id, fields | {"note": args.progress_note}, state=move, memories=args.linked_memories
            ).task
        except TaskloomError:
            if args.operation == "create":  # a refused call leaves nothing
                with suppress(TaskloomError):
                    tasks.delete(task.id)
            raise
    return _task(call, task)


@memory.tool("overview", "reads")
def overview(call: Call, args: NoArguments) -> Reply:
    """Counts; what is in progress, ready, blocked and overdue; and recent memories."""
    found = call.tasks.digest(_OVERVIEW_ROWS)
    by_status = {status: sum(found.counts[state] for state in states) for status, states in _STATES.items()}
    return {
        "counts": by_status | {"memories": found.memory_count},
        **{name: [*map(_row, rows)] for name, rows in found.rows.items()},
        "recent_memories": [
            _memory(one, _PREVIEW) for one in call.tasks.memories.existing(found.memory_ids, most_bytes=_PREVIEW)
        ],
    }
