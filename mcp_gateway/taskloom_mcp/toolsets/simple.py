"""The `simple` toolset: six tools on the user's private list, all of which each of the user's clients is shown."""

from taskloom_core.model.inputs import Input, ItemId, Paging, Priority, Tags, Title
from taskloom_core.todos.client_shares import Share, SharedSpace
from taskloom_core.todos.private_lists import Item
from taskloom_mcp.tools import replies
from taskloom_mcp.tools.arguments import left_unchanged
from taskloom_mcp.tools.toolset import Call, NoArguments, Reply, Toolset
from taskloom_mcp.toolsets.private_spaces import shared

simple = Toolset("simple", "The TODO-* tools keep your own private todo list, which lasts between conversations.")


class OneTodo(Input):
    id: ItemId


class CreateArguments(Input):
    task: Title
    priority: Priority | None = None
    tags: Tags | None = None


class UpdateArguments(CreateArguments, OneTodo):
    pass


def _list(call: Call) -> SharedSpace:
    return shared(call, "list", takes_up=False)


def _view(item: Item, todos: Share) -> Reply:
    shown = item.model_dump(mode="json")
    todo = {
        "id": item.id,
        "task": item.title,
        "completed": item.status == "completed",
        "createdAt": shown["created_at"],
    }
    optional = {
        "completedAt": shown["completed_at"],
        "priority": item.priority,
        "tags": item.tags,
        "cancelled": item.status == "cancelled",
        "otherClient": todos.is_another_clients(item),
    }
    return todo | {name: value for name, value in optional.items() if value}


@simple.tool("TODO-Create", "writes")
def create(call: Call, args: CreateArguments) -> Reply:
    """Add a todo to your list."""
    return _list(call).revise(
        lambda todos: {"todo": _view(todos.add(args.task, priority=args.priority, tags=args.tags), todos)}
    )


@simple.tool("TODO-List", "reads")
def list_todos(call: Call, args: Paging) -> Reply:
    """List your todos, open and completed. otherClient marks those that another running client keeps."""
    todos = _list(call).read()
    return replies.sliced("todos", [*todos.outline], args, lambda item: _view(item, todos))


@simple.tool("TODO-Complete", "writes", idempotent=True)
def complete(call: Call, args: OneTodo) -> Reply:
    """Mark a todo as completed."""
    return _list(call).revise(lambda todos: {"todo": _view(todos.get_any(args.id).set_status("completed"), todos)})


@simple.tool("TODO-Update", "destroys", idempotent=True)
def update(call: Call, args: UpdateArguments) -> Reply:
    """Change a todo's text, and its priority or tags if they are given."""

    def change(todos: Share) -> Reply:
        item = todos.get_any(args.id)
        is_filler = args.tags == [] and (args.task != item.title or args.priority not in (None, item.priority))
        item.title, item.priority = args.task, args.priority or item.priority
        item.tags = item.tags if args.tags is None or is_filler else args.tags
        return {"todo": _view(item, todos)} | ({"warnings": [left_unchanged("tags")]} if is_filler else {})

    return _list(call).revise(change)


@simple.tool("TODO-Delete", "destroys", idempotent=True)
def delete(call: Call, args: OneTodo) -> Reply:
    """Delete a todo."""

    def change(todos: Share) -> Reply:
        item = todos.get_any(args.id)
        reply = {"todo": _view(item, todos)}
        todos.outline.remove([item])
        return reply

    return _list(call).revise(change)


@simple.tool("TODO-ClearCompleted", "destroys", idempotent=True)
def clear_completed(call: Call, args: NoArguments) -> Reply:
    """Delete your completed todos, and return them. Those of another running client stay."""

    def change(todos: Share) -> Reply:
        done = [item for item in todos.outline if item.status == "completed" and not todos.is_another_clients(item)]
        return {"count": len(done), "todos": [_view(item, todos) for item in todos.outline.remove(done)]}

    return _list(call).revise(change)
