"""Writes docs/tools.md from the tools' own schemas and descriptions."""

import inspect
import json
from pathlib import Path

from taskloom_mcp.toolsets import load

PAGE = Path(__file__).parents[2] / "docs/tools.md"
INTRODUCTION = """# Tools

<!-- Written by tests/docs/reference.py. -->

`taskloom mcp --toolsets tasks,memory` chooses toolsets, or `all`. The default is `tasks`. An argument in bold is
required. [Concepts](concepts.md#plans) explains a plan's fields.

A reply is one JSON object, the same in the text and in `structuredContent`. A failure sets `isError`, and its `error`
says what was wrong and what to do. A list has short rows, and `nextCursor` if there are more. A reply, resource or
prompt stops at 36 KB, and a value that was cut says how to read the rest. An unknown tool is the protocol error -32602.

To read a long field, call `getTodo` with `field`, and then with each `nextOffset` as `offset` until there is none. A
container's result, the list of its subtasks' results, is read in the same way at any size; its `length` and offsets
count bytes. If claims are too many or too long for one reply, some have only `cut` beside their ids and tokens.

A call waits for at most 50 seconds. If your client gives up sooner, set `--max-wait SECONDS` on `mcp` or `serve` below
its timeout. A `claimTasks` that is cancelled, or loses its connection, before it is answered leaves no task claimed.

Each tool says whether it is read-only, destructive (it can overwrite or remove something) and idempotent. None is
open-world, since a call reaches only the store.

Untidy arguments are understood. Null, or an empty string for an optional argument, means absent. `7` means `t7`. An
array or object may come as JSON text. Choices match in any letter case. An unknown argument is refused, with the
nearest valid name, unless it is one that Gemini CLI, Cline, Cursor or n8n adds by itself, such as `wait_for_previous`.
The text `null`, `none`, `nil` or `undefined` also means absent in an optional argument, but not in free text such as a
title or a query, nor inside params or a result.

Some models fill in every optional argument. So in an update, an empty list, or an `executionConfig` with only empty and
default values, clears its field only when it is the call's one change. Otherwise the field stays, and the reply has
`warnings`. `updateTodo`'s `clear` always clears.

| in a reply | has |
| --- | --- |
| a row | `id`, `title`, `state` |
| a task | `id`, `title`, `completed`, `createdAt`, `executionStatus` (`state`, `attempts`, `lastError`), the fields \
that it was given, and where they apply `groupId`, `parentId`, `executionOrder`, `blockedBy`, `rootCauses`, `result`, \
`history`, `notes`, `feedback`, `verificationStatus`, `verdict` and `completedAt` |
| a claim | a task, with `claimToken`, `dependencyResults`, `earlierErrors` and linked `memories` |
| a change | `task`, the rows that it `unblocked`, and the ids that it `autoCompleted` |
| a status | `groupId`, `outcome`, `counts` by state, `mainTask`, `tasks` (rows), and if it is not moving a `reason`, \
with `rootCauses`, `waitingFor` or `missingHandlers` |
"""


def arguments(schema):
    return ", ".join(
        argument(name, field, name in schema.get("required", ())) for name, field in schema["properties"].items()
    )


def argument(name, field, required):
    inner = field.get("items", field)
    notes = [" / ".join(inner.get("enum", ())), field.get("description")]
    notes.append(f"default {json.dumps(field['default'])}" if field.get("default") else None)
    shown = ("**`{}`**" if required else "`{}`").format(name + "[]" * ("items" in field))
    shown += f" ({'; '.join(filter(None, notes))})" * any(notes)
    return shown + (f" {{{arguments(inner)}}}" if "properties" in inner else "")


def lines(toolset):
    yield from (
        f"## {toolset.name}",
        "",
        toolset.instructions,
        "",
        "| tool | does | arguments |",
        "| --- | --- | --- |",
    )
    for tool in toolset.tools.values():
        shown = tool.definition()
        yield f"| `{shown.name}` | {shown.description} | {arguments(shown.input_schema)} |"
    others = [f"- Resource `{one.uri}`, with subscriptions: {inspect.getdoc(one.read)}" for one in toolset.resources]
    others += [f"- Prompt `{one.name}`: {inspect.getdoc(one.write)}" for one in toolset.prompts.values()]
    yield from ["", *others, ""] if others else [""]


def page():
    return "\n".join([INTRODUCTION, *(line for toolset in load("all") for line in lines(toolset))])


if __name__ == "__main__":
    PAGE.write_text(page())
