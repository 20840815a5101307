"""The `checklist` toolset: one tool with eight actions, on this client's share of the user's private list."""

import os
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from taskloom_core import InvalidInputError
from taskloom_core.model import limits
from taskloom_core.model.inputs import Input, ItemId, Name, Paging, Title
from taskloom_core.todos import private_lists
from taskloom_core.todos.client_shares import Share
from taskloom_core.todos.private_lists import Item, Status
from taskloom_mcp.tools import replies
from taskloom_mcp.tools.toolset import Call, Reply, Toolset, required
from taskloom_mcp.toolsets.private_spaces import shared

checklist = Toolset(
    "checklist",
    "TODO keeps your own private checklist. For work of several steps, write the list first, and keep each todo's "
    "status current as you go. The open todos are the resource todo://current.",
)

Action = Literal["create", "write", "update", "complete", "cancel", "delete", "list", "clear"]


class Entry(Input):
    id: ItemId | None = None
    content: Title | None = None
    status: Status | None = None
    active_form: Title | None = Field(None, description='Shown while in progress, as in "Running the tests"')
    parent_todo_id: ItemId | None = Field(None, description='"none" for the top level')
    parent_trajectory_step_id: Name | None = None


class Arguments(Paging, Entry):
    action: Action | None = None
    op: Action | None = Field(None, description="The same as action")
    todos: Annotated[list[Entry], Field(max_length=limits.OUTLINE_ITEMS)] | None = None
    include_completed: bool = False


def _shown(todos: Share) -> dict[int, str]:
    """The ids of the todos that the caller is shown, by number. One that is no client, as the board, is shown all."""
    if todos.client:
        return {item.number: todos.id_of(item) for item in todos.items}
    return {item.number: item.id for item in todos.outline}


def _view(item: Item, todos: Share) -> Reply:
    shown, parent = item.model_dump(mode="json"), todos.outline.items.get(item.parent or 0)
    todo = {
        "id": todos.id_of(item),
        "content": item.title,
        "status": item.status,
        "activeForm": item.active_form,
        "parentTodoId": parent and (todos.has(parent) or not todos.client) and todos.id_of(parent),
        "parentTrajectoryStepId": item.step_id,
        "createdAt": shown["created_at"],
        "completedAt": shown["completed_at"],
        "otherClient": todos.is_another_clients(item),
    }
    return {name: value for name, value in todo.items() if value}


def _new(todos: Share, entry: Entry, label: str | None = None) -> Item:
    step = entry.parent_trajectory_step_id or os.environ.get("ELIZA_PARENT_TRAJECTORY_STEP_ID", "")[: limits.NAME]
    return todos.add(required(entry.content, "content"), step_id=step, label=label)


def _edit(todos: Share, item: Item, entry: Entry) -> Item:
    item.title, item.active_form = entry.content or item.title, entry.active_form or item.active_form
    if parent := entry.parent_todo_id:
        item.parent = None if parent == "none" and not todos.find(parent) else todos.get(parent).number
    return todos.keep(item).set_status(entry.status or item.status)


def _repeats_anothers(todos: Share, entry: Entry) -> bool:
    """Whether the entry is another client's todo, copied from a view of the whole list such as `taskloom context`.

    An id that a client chose proves nothing, since two may well both call "Run the tests" number 3.
    """
    item = todos.outline.find(entry.id) if entry.id and not todos.find(entry.id) else None
    if not item or item.id != entry.id:
        return False
    return not entry.content or (item.id != item.label and entry.content.split() == item.title.split())


def _given_back(count: int) -> Reply:
    return {"leftForAnotherClient": count} if count else {}


def _left_out(todos: Share, entries: list[Entry]) -> list[Item]:
    """The todos that no entry means. An id with other content proves nothing, since any client may use "1"."""
    contents = {entry.content for entry in entries}
    named = {item.number for entry in entries if entry.id and not entry.content and (item := todos.find(entry.id))}
    return [item for item in todos.items if item.title not in contents and item.number not in named]


def _write(todos: Share, args: Arguments) -> Reply:
    if args.todos is None:
        raise InvalidInputError("todos is required. To empty the list, use the action clear.")
    given_back = todos.give_back(_left_out(todos, args.todos))
    skipped = {entry.id: None for entry in args.todos if _repeats_anothers(todos, entry)}
    entries = [
        entry.model_copy(update={"parent_todo_id": None}) if entry.parent_todo_id in skipped else entry
        for entry in args.todos
        if entry.id not in skipped
    ]
    before, named = todos.items, [entry.id and todos.find(entry.id) for entry in entries]
    # Those with ids go first, so that no todo without one is given an id that the caller is about to use.
    kept = {
        place: item or todos.find(entry.id) or _new(todos, entry, entry.id)
        for place, (entry, item) in enumerate(zip(entries, named, strict=True))
        if entry.id
    }
    if len({item.number for item in kept.values()}) < len(kept):
        raise InvalidInputError("Two of the todos have the same id.")
    spoken_for = {item.number for item in kept.values()}
    by_content = defaultdict[str | None, list[Item]](list)
    for item in reversed(before):
        by_content[item.title] += [item] * (item.number not in spoken_for)
    items = [
        kept.get(place) or (same.pop() if (same := by_content[entry.content]) else _new(todos, entry))
        for place, entry in enumerate(entries)
    ]
    numbers = {item.number for item in items}
    dropped = todos.outline.remove([item for item in before if item.number not in numbers])
    removed = [{"id": todos.id_of(item), "content": item.title} for item in dropped]
    for rank, (item, entry) in enumerate(zip(items, entries, strict=True), 1):
        if entry.content not in (None, item.title):  # another todo has taken the id, and inherits nothing
            removed.append({"id": todos.id_of(item), "content": item.title})
            item.set_status("pending").priority, item.tags = "medium", []
        item.rank, item.parent, item.active_form = rank, None, None
        _edit(todos, item, entry)
    reply = {"removed": removed, "todos": [_view(item, todos) for item in items]} | _given_back(given_back)
    return reply | ({"leftToOtherClients": [*skipped]} if skipped else {})


def _clear(todos: Share) -> Reply:
    given_back = todos.give_back(todos.items)
    return {"count": len(todos.outline.remove(todos.items)), "todos": []} | _given_back(given_back)


def _list(todos: Share, args: Arguments) -> Reply:
    shown, wanted = _shown(todos), [item for item in todos.outline if item.is_open or args.include_completed]
    listed = [item for item in wanted if item.number in shown]
    page = replies.sliced("todos", listed, args, lambda item: _view(item, todos))
    return page | ({"onOtherClientsLists": len(wanted) - len(listed)} if len(listed) < len(wanted) else {})


def _named(todos: Share, args: Arguments) -> Item:
    return todos.accept((todos.get if todos.client else todos.get_any)(required(args.id, "id")))


_ON_ONE: dict[str, Callable[[Share, Arguments], Item]] = {
    "create": lambda todos, args: _edit(todos, _new(todos, args), args),
    "update": lambda todos, args: _edit(todos, _named(todos, args), args),
    "complete": lambda todos, args: _named(todos, args).set_status("completed"),
    "cancel": lambda todos, args: _named(todos, args).set_status("cancelled"),
    "delete": lambda todos, args: todos.outline.remove([_named(todos, args)])[0],
}


@checklist.tool("TODO", "destroys", reading=lambda args: (args.action or args.op) == "list")
def todo(call: Call, args: Arguments) -> Reply:
    """Keep your checklist. Actions: create {content}; write {todos} replaces your whole list, keeping given ids;
    update, complete, cancel and delete {id}; list shows open todos, or all with includeCompleted; clear."""
    action, space = required(args.action or args.op, "action"), shared(call, "list")
    if args.op not in (None, action):
        raise InvalidInputError("action and op differ. Give only one.")
    if action == "list":
        return _list(space.read(), args)
    if action == "write":
        return space.revise(lambda todos: _write(todos, args))
    if action == "clear":
        return space.revise(_clear)
    return {"todo": space.revise(lambda todos: _view(_ON_ONE[action](todos, args), todos))}


@checklist.prompt("CURRENT_TODOS")
@checklist.resource("todo://current", "Current todos", "text/markdown")
def current(call: Call) -> str:
    """Your open todos, as a checklist with ids."""
    todos = shared(call, "list").read()
    return replies.fit_text(private_lists.checklist(todos.outline, _shown(todos)) or "There are no open todos.")
