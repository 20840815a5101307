"""The `focus` toolset: the user's private stack of tasks, with one current task for each client."""

from typing import Annotated, Literal

from pydantic import Field

from taskloom_core import ConflictError, NotFoundError
from taskloom_core.model import limits
from taskloom_core.model.inputs import Description, ItemId, Name, Paging, Title
from taskloom_core.todos.client_shares import Share
from taskloom_core.todos.private_lists import Item
from taskloom_mcp.tools import replies
from taskloom_mcp.tools.toolset import Call, NoArguments, Reply, SnakeCase, Toolset
from taskloom_mcp.toolsets.private_spaces import only_watches, shared

focus = Toolset(
    "focus",
    "The focus tools keep your own private stack of tasks, with one current task. Start with create_new_task, break it "
    "down with extend_current_task, and complete_current_task moves you on. get_current_task says where you were.",
)


class NewArguments(SnakeCase):
    title: Title
    body: Description | None = None


class ExtendArguments(NewArguments):
    nested: bool = False


class Many(SnakeCase, Paging):
    limit: int = Field(200, ge=1, le=limits.PAGE)


class CurrentArguments(SnakeCase):
    cursor: Name | None = Field(None, description="Read on in a body that was cut")


class PictureArguments(Many):
    format: Literal["text", "json"] = "text"


class PeekArguments(Many):
    include_body: bool = False


class BodyArguments(SnakeCase):
    body: Annotated[str, Field(max_length=limits.DESCRIPTION)]


class OneTask(SnakeCase):
    task_id: ItemId


class ArchiveArguments(Many):
    order: Literal["chronological", "logical"] = "chronological"


def _read(call: Call) -> Share:
    stack = shared(call, "focus").read()
    if only_watches(call):
        stack.focus_on(stack.outline.items.get(stack.outline.focus or 0))
    return stack


def _is_taken(stack: Share, item: Item) -> bool:
    """Whether another client, which is still there, has yet to finish it."""
    return stack.is_another_clients_focus(item) or (item.is_open and stack.is_another_clients(item))


def _view(item: Item, stack: Share, body: bool = False, start: int = 0) -> Reply:
    shown = item.model_dump(mode="json")
    task = {
        "id": item.id,
        "title": item.title,
        "status": "current" if item.number == stack.focus else item.status,
        "body": body and item.body and replies.portion(item.body, start, "switch_focus and get_current_task"),
        "parent_id": item.parent and f"t{item.parent}",
        "created_at": shown["created_at"],
        "completed_at": shown["completed_at"],
        "other_client": _is_taken(stack, item),
    }
    return {name: value for name, value in task.items() if value}


def _current(stack: Share) -> Item:
    if stack.focus not in stack.outline.items:
        raise ConflictError("There is no current task. Start one with create_new_task, or use switch_focus.")
    return stack.outline.items[stack.focus]


def _here(stack: Share, start: int = 0) -> Reply:
    if stack.focus not in stack.outline.items:
        return {"zen": True}
    item = _current(stack)
    breadcrumb = [one.title for one in (*stack.outline.ancestors(item), item)]
    return {"task": _view(item, stack, True, start) | {"breadcrumb": breadcrumb}}


def _visible(stack: Share, task_id: str) -> Item:
    if (item := stack.outline.get(task_id)).archived:
        raise NotFoundError(f"{item.id} was removed.")
    return item


def _siblings(stack: Share, item: Item) -> list[Item]:
    return [other for other in stack.outline if other.parent == item.parent and not other.archived]


def _move_on(stack: Share, left: Item) -> None:
    """To the nearest open sibling, the earlier of two; else the nearest open ancestor; else the latest open task.

    A gone client's tasks come after all of this one's, and a live client's are passed over.
    """
    row = [other.number for other in stack.outline if other.parent == left.parent]
    at = row.index(left.number)
    siblings = [stack.outline.items[number] for _, number in sorted(enumerate(row), key=lambda pair: abs(pair[0] - at))]
    candidates = (*siblings, *reversed(stack.outline.ancestors(left)), *reversed([*stack.outline]))
    free = [item for item in candidates if item.is_open and stack.may_move_to(item)]
    stack.focus_on(next(filter(stack.has, free), free[0] if free else None))


@focus.tool("create_new_task", "writes")
def create_new_task(call: Call, args: NewArguments) -> Reply:
    """Start a top-level task, and make it the current one."""

    def change(stack: Share) -> Reply:
        stack.focus_on(stack.add(args.title, body=args.body))
        return _here(stack)

    return shared(call, "focus").revise(change)


@focus.tool("extend_current_task", "writes")
def extend_current_task(call: Call, args: ExtendArguments) -> Reply:
    """Add a subtask and make it current. Calls in a row make siblings; nested puts it under the current task."""

    def change(stack: Share) -> Reply:
        current = _current(stack)
        parent = current.number if args.nested or not current.parent else current.parent
        stack.focus_on(stack.add(args.title, body=args.body, parent=parent))
        return _here(stack)

    return shared(call, "focus").revise(change)


@focus.tool("get_current_task", "reads")
def get_current_task(call: Call, args: CurrentArguments) -> Reply:
    """The current task, with its breadcrumb. With nothing open, the reply is zen: true."""
    return _here(_read(call), replies.offset(args.cursor))


@focus.tool("get_big_picture", "reads")
def get_big_picture(call: Call, args: PictureArguments) -> Reply:
    """Every task that has not been removed, as a tree."""
    stack = _read(call)
    shown = [(depth, item) for depth, item in stack.outline.tree() if not item.archived]
    if args.format == "json":
        return replies.sliced("tasks", shown, args, lambda entry: _view(entry[1], stack) | {"depth": entry[0]})

    def line(entry: tuple[int, Item]) -> str:
        depth, item = entry
        mark, here = "x" if item.status == "completed" else " ", " <- you are here" * (item.number == stack.focus)
        whose = " (another client's)" * _is_taken(stack, item)
        return f"{'  ' * depth}[{mark}] {item.id} {' '.join(item.title.split())}{whose}{here}"

    page = replies.sliced("text", shown, args, line)
    return page | {"text": "\n".join(page["text"]) or "There are no tasks."}


@focus.tool("get_stack_overview", "reads")
def get_stack_overview(call: Call, args: Many) -> Reply:
    """The top-level tasks, with how much of each is done, and which task is current."""
    stack, tops = _read(call), list[Reply]()
    for depth, item in stack.outline.tree():
        if item.archived:
            continue
        if not depth:
            tops.append(_view(item, stack) | {"subtasks": 0, "completed_subtasks": 0})
        else:
            tops[-1]["subtasks"] += 1
            tops[-1]["completed_subtasks"] += item.status == "completed"
    return replies.sliced("tasks", tops, args, dict) | _here(stack)


@focus.tool("peek_context", "reads")
def peek_context(call: Call, args: PeekArguments) -> Reply:
    """The current task's parent and siblings, without moving the focus."""
    stack = _read(call)
    current = _current(stack)
    others = [item for item in _siblings(stack, current) if item is not current]
    above = {"parent": _view(stack.outline.items[current.parent], stack, args.include_body)} if current.parent else {}
    siblings = replies.sliced("siblings", others, args, lambda item: _view(item, stack, args.include_body))
    return {"task": _view(current, stack, args.include_body)} | above | siblings


@focus.tool("list_siblings", "reads")
def list_siblings(call: Call, args: PeekArguments) -> Reply:
    """The other tasks under the current task's parent."""
    peek = peek_context(call, args)
    return {"tasks": peek["siblings"]} | {name: peek[name] for name in ("nextCursor",) if name in peek}


@focus.tool("update_current_task", "destroys", idempotent=True)
def update_current_task(call: Call, args: BodyArguments) -> Reply:
    """Replace the current task's body."""

    def change(stack: Share) -> Reply:
        _current(stack).body = args.body or None
        return _here(stack)

    return shared(call, "focus").revise(change)


@focus.tool("switch_focus", "destroys", idempotent=True)
def switch_focus(call: Call, args: OneTask) -> Reply:
    """Make another task the current one. A completed one is reopened."""

    def change(stack: Share) -> Reply:
        stack.focus_on(_visible(stack, args.task_id).set_status("pending"))
        return _here(stack)

    return shared(call, "focus").revise(change)


@focus.tool("complete_current_task", "writes")
def complete_current_task(call: Call, args: NoArguments) -> Reply:
    """Complete the current task, which stays visible. The focus moves to its nearest open sibling, else its parent."""

    def change(stack: Share) -> Reply:
        _move_on(stack, done := _current(stack).set_status("completed"))
        return _after(stack, done)

    return shared(call, "focus").revise(change)


def _after(stack: Share, item: Item) -> Reply:
    here = _here(stack)
    return {"task": _view(item, stack)} | ({"current": here["task"]} if "task" in here else here)


@focus.tool("remove_task", "destroys", idempotent=True)
def remove_task(call: Call, args: OneTask) -> Reply:
    """Remove a task and its subtasks from view. The completed ones stay in get_completed_tasks."""

    def change(stack: Share) -> Reply:
        top = _visible(stack, args.task_id)
        gone = [top, *(item for _, item in stack.outline.tree(top))]
        if taken := next((item for item in gone if _is_taken(stack, item)), None):
            raise ConflictError(
                f'{top.id} can\'t be removed: another client is working on {taken.id} "{taken.title[:60]}". '
                "Remove it from that client, or once that client has ended."
            )
        for item in gone:
            item.archived = True
        if stack.focus in {item.number for item in gone}:
            _move_on(stack, top)
        # An unfinished one is kept only to hold the place of completed ones beneath it.
        kept = {
            one.number for item in gone if item.status == "completed" for one in (item, *stack.outline.ancestors(item))
        }
        stack.outline.remove([item for item in gone if item.number not in kept])
        return _after(stack, top)

    return shared(call, "focus").revise(change)


@focus.tool("get_completed_tasks", "reads")
def get_completed_tasks(call: Call, args: ArchiveArguments) -> Reply:
    """Completed tasks, removed ones too: in the order of completion, or of the tree (logical)."""
    stack = _read(call)
    done = [item for _, item in stack.outline.tree() if item.completed_at]
    if args.order == "chronological":
        done.sort(key=lambda item: item.completed_at or item.created_at)
    return replies.sliced("tasks", done, args, lambda item: _view(item, stack, body=True))
