"""What each view of the board reads. Every one but the graph costs the same however many tasks there are."""

import json
from collections.abc import Callable
from typing import Any, get_args

from taskloom.web import layout
from taskloom_core import InvalidInputError, Task
from taskloom_core.model.field_types import CLOSED_STATES
from taskloom_core.model.inputs import State
from taskloom_core.model.outputs import Row
from taskloom_core.todos.private_lists import Outline
from taskloom_mcp.tools.toolset import Call

Query = dict[str, str]
Data = dict[str, Any]

MOST_DRAWN = 10_000
_MOST_OUTSIDE = 100
_CARDS = 30
_NEEDS = 8
_SHOWN_CHARACTERS = 200_000
_THE_REST = "\n... `taskloom show` has the rest."
_SHOWN_IDS = 1_000


def groups(call: Call, query: Query) -> Data:
    return call.tasks.overview(limit=20, cursor=query.get("cursor")).dump()


def progress(call: Call, query: Query) -> Data:
    return call.tasks.progress(query.get("groupId", "")).dump()


def overview(call: Call, query: Query) -> Data:
    tasks = call.tasks
    return groups(call, query) | {
        "failed": tasks.failures(_NEEDS).dump(),
        "verifying": tasks.cards({"state": "verifying", "limit": _NEEDS}).dump(),
        "people": [
            task.model_dump(include={"id", "title", "options", "assignee"})
            for task in tasks.inbox(limit=_NEEDS).tasks
            if task.state == "ready"
        ],
        "handlers": [handler.model_dump(exclude={"parameters"}) for handler in tasks.handlers()],
        "workers": [worker.dump() for worker in tasks.workers()],
        "notice": tasks.upgrade_notice(),
    }


def listed(call: Call, query: Query) -> Data:
    tags = query.pop("tag", "")
    wanted: Data = query | {"tags": [tags] if tags else None}
    return call.tasks.cards(wanted, newest_first="groupId" not in query).dump()


def kanban(call: Call, query: Query) -> Data:
    tasks, group = call.tasks, query.get("groupId")
    columns = {
        state: tasks.ready(group, limit=_CARDS)
        if state == "ready"
        else tasks.cards({"state": state, "groupId": group, "limit": _CARDS}, newest_first=state in CLOSED_STATES)
        for state in get_args(State)
    }
    return {
        "counts": (tasks.progress(group) if group else tasks.overview(limit=1)).counts,
        "columns": {
            state: [row.dump() for row in page.tasks if row.parent_id or not group] for state, page in columns.items()
        },
    }


def _result_text(call: Call, task: Task) -> str | None:
    result = task.result
    if task.has_container_result:
        text, _, length = call.tasks.result_beginning(task.id, _SHOWN_CHARACTERS)
        if length is None:
            return text + _THE_REST
        result = json.loads(text)
    if result is None:
        return None
    text = result if isinstance(result, str) else json.dumps(result, indent=2, ensure_ascii=False)
    return text[:_SHOWN_CHARACTERS] + _THE_REST * (len(text) > _SHOWN_CHARACTERS)


def task(call: Call, query: Query) -> Data:
    whole = call.tasks.get(query.get("id", ""), container_result=False)
    found = whole.dump()
    config = found.get("executionConfig", {})
    # As text, because JavaScript would round long integers. Params are never cut, since an edit sends them back.
    if "params" in config:
        config["params"] = json.dumps(config["params"], indent=2, ensure_ascii=False)
    if (result := _result_text(call, whole)) is not None:
        found["result"] = result
    found["dependencyCount"] = len(found.get("dependencies", ()))
    return found | {"dependencies": found.get("dependencies", [])[:_SHOWN_IDS]}


def graph(call: Call, query: Query) -> Data:
    tasks, group = call.tasks, query.get("groupId", "")
    if (size := sum(tasks.progress(group).counts.values())) > MOST_DRAWN:
        raise InvalidInputError(
            f"This group has {size:,} tasks, and at most {MOST_DRAWN:,} are drawn. The list has them all."
        )
    rows = [row for row in tasks.graph(group) if row.parent_id]
    outside = {need for row in rows for need in row.dependencies or ()} - {row.id for row in rows}
    rows += (Row(id=row.id, title=row.title, state=row.state) for row in tasks.rows(sorted(outside)[:_MOST_OUTSIDE]))
    known = {row.id for row in rows}
    edges = tuple(edge for edge in layout.edges_of(rows) if edge[0].removesuffix(":start") in known)
    return {
        "tasks": [{"id": row.id, "title": row.title, "state": row.state, "outside": row.id in outside} for row in rows],
        "edges": edges,
        "places": layout.place(tuple(row.id for row in rows), edges),
    }


def memories(call: Call, query: Query) -> Data:
    store, tags = call.tasks.memories, [query["tag"]] if "tag" in query else None
    found, cursor = (
        (store.search(query["query"], 30, tags), None)
        if "query" in query
        else store.page(tags, 30, query.get("cursor"))
    )
    return {"memories": found, "nextCursor": cursor}


def mine(call: Call, _query: Query) -> Data:
    def rows(outline: Outline) -> list[Data]:
        return [
            {"id": item.id, "depth": depth, "current": item.number == outline.focus}
            | item.model_dump(include={"title", "status", "priority"})
            for depth, item in outline.tree()
            if not item.archived
        ]

    return {"list": rows(call.space("list").read()), "focus": rows(call.space("focus").read())}


PAGES: dict[str, Callable[[Call, Query], Data]] = {
    "groups": groups, "progress": progress, "overview": overview, "list": listed, "kanban": kanban,
    "task": task, "graph": graph, "memories": memories, "mine": mine,
}  # fmt: skip
