"""The `simple` toolset: six tools on the user's private list."""

from mcp_gateway import replies
from mcp_gateway.toolset import Call, NoArguments, Reply, Toolset
from orchestrator.inputs import Input, ItemId, Paging, Priority, Tags, Title
from orchestrator.outlines import Item, Outline

simple = Toolset("simple", "The TODO-* tools keep your own private todo list, which lasts between conversations.")


class OneTodo(Input):
    id: ItemId


class CreateArguments(Input):
    task: Title
    priority: Priority | None = None
    tags: Tags | None = None


class UpdateArguments(CreateArguments, OneTodo):
    pass


def _view(item: Item) -> Reply:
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
    }
    return todo | {name: value for name, value in optional.items() if value}


@simple.tool("TODO-Create", "writes")
def create(call: Call, args: CreateArguments) -> Reply:
    """Add a todo to your list."""
    return {
        "todo": _view(
            call.space("list").revise(lambda todos: todos.add(args.task, priority=args.priority, tags=args.tags))
        )
    }


@simple.tool("TODO-List", "reads")
def list_todos(call: Call, args: Paging) -> Reply:
    """List your todos, open and completed."""
    return replies.sliced("todos", [*call.space("list").read()], args, _view)


@simple.tool("TODO-Complete", "writes")
def complete(call: Call, args: OneTodo) -> Reply:
    """Mark a todo as completed."""
    return {"todo": _view(call.space("list").revise(lambda todos: todos.get(args.id).set_status("completed")))}


@simple.tool("TODO-Update", "writes")
def update(call: Call, args: UpdateArguments) -> Reply:
    """Change a todo's text, and its priority or tags if they are given."""

    def change(todos: Outline) -> Item:
        item = todos.get(args.id)
        item.title, item.priority = args.task, args.priority or item.priority
        item.tags = item.tags if args.tags is None else args.tags
        return item

    return {"todo": _view(call.space("list").revise(change))}


@simple.tool("TODO-Delete", "destroys")
def delete(call: Call, args: OneTodo) -> Reply:
    """Delete a todo."""
    return {"todo": _view(call.space("list").revise(lambda todos: todos.remove([todos.get(args.id)]))[0])}


@simple.tool("TODO-ClearCompleted", "destroys")
def clear_completed(call: Call, args: NoArguments) -> Reply:
    """Delete your completed todos, and return them."""
    removed = call.space("list").revise(
        lambda todos: todos.remove([item for item in todos if item.status == "completed"])
    )
    return {"count": len(removed), "todos": [*map(_view, removed)]}
