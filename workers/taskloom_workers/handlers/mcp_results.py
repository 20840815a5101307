"""Turns what an MCP tool answered into a task's result or error, and says what had to be left out."""

from typing import Any

import mcp_types as types
from pydantic_core import to_json

from taskloom_core.model import json_values, limits
from taskloom_workers.runtime.context import TaskContext

_LONGEST_LIST = 1_000  # characters that name what was left out


def _dump(block: types.ContentBlock) -> dict[str, Any]:
    return block.model_dump(mode="json", by_alias=True, exclude_none=True)


def _label(block: types.ContentBlock) -> str:
    shown = _dump(block)
    about = shown.get("resource", shown)
    details = [about[name][:200] for name in ("uri", "mimeType") if name in about]
    return f"{block.type} ({', '.join([*details, f'{len(to_json(shown)):,} bytes'])})"


def _left_out(blocks: list[types.ContentBlock], reason: str) -> str:
    return f"Left out, as {reason}: {json_values.shorten(', '.join(map(_label, blocks)), _LONGEST_LIST)}."


def _text_and_rest(answer: types.CallToolResult) -> tuple[str, list[types.ContentBlock]]:
    text = "\n".join(block.text for block in answer.content if isinstance(block, types.TextContent))
    return text, [block for block in answer.content if not isinstance(block, types.TextContent)]


def error_of(answer: types.CallToolResult) -> str:
    text, rest = _text_and_rest(answer)
    if not text and answer.structured_content is not None:
        text = to_json(answer.structured_content).decode()
    text = text or "The tool reported an error."
    return f"{text}\n{_left_out(rest, 'an error holds only text')}" if rest else text


def _within_limit(content: list[types.ContentBlock], context: TaskContext) -> list[dict[str, Any]]:
    """The largest blocks that are not text give way, each to a line in its place, until the rest fit."""
    reason, blocks = f"a result holds at most {limits.JSON_BYTES:,} bytes", [*map(_dump, content)]
    sizes = {place: len(to_json(block)) for place, block in enumerate(blocks) if block["type"] != "text"}
    excess, dropped = len(to_json(blocks)) - limits.JSON_BYTES, []
    for place in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if excess <= 0:
            break
        blocks[place] = {"type": "text", "text": _left_out([content[place]], reason)}
        excess -= sizes[place] - len(to_json(blocks[place]))
        dropped.append(content[place])
    if dropped:
        context.note(_left_out(dropped, reason))
    return blocks


def result_of(answer: types.CallToolResult, context: TaskContext) -> Any:
    text, rest = _text_and_rest(answer)
    if answer.structured_content is None:
        return _within_limit(answer.content, context) if rest else text
    # The result keeps the shape that the tool's output schema promises, which other tasks' paths rely on.
    if rest:
        context.note(_left_out(rest, "the result is the tool's structured content"))
    return answer.structured_content
