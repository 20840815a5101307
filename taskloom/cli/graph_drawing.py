"""A group's graph as text: a tree for the terminal, or a Mermaid flowchart."""

import re
from collections import defaultdict
from collections.abc import Iterator

import click

from taskloom.cli import terminal
from taskloom_core.logs import printable
from taskloom_core.model.outputs import Row

_SHOWN_DEPENDENCIES = 8
_FILLS = {
    "pending": "#eceff1", "scheduled": "#fff3c4", "ready": "#d3f3f8", "running": "#cfe2ff", "verifying": "#ead7ff",
    "completed": "#d1f0d9", "failed": "#ffd6d6", "cancelled": "#dddddd", "skipped": "#f5f5f5",
}  # fmt: skip


def _children(rows: list[Row]) -> dict[str | None, list[Row]]:
    children = defaultdict(list)
    for row in rows:
        children[row.parent_id].append(row)
    return children


def _rules(row: Row) -> str:
    """What sets a task apart from one that simply runs after its dependencies."""
    parts = [
        row.run_when and f"when {row.run_when}",
        row.allow_failure and "may fail",
        row.assignee and f"for {row.assignee}",
        row.signal and f"signal {row.signal}",
        row.check and f"checked by {row.check}",
        row.verifier and "a person verifies",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def tree(rows: list[Row]) -> Iterator[str]:
    children = _children(rows)

    def draw(row: Row, branch: str, trunk: str) -> Iterator[str]:
        needs = row.dependencies or []
        after = ", ".join(needs[:_SHOWN_DEPENDENCIES])
        after += f" and {len(needs) - _SHOWN_DEPENDENCIES:,} more" * (len(needs) > _SHOWN_DEPENDENCIES)
        rules = f" ({printable(words)})" if (words := _rules(row)) else ""
        line = f"{branch}{row.id} {printable(row.title)} [{terminal.coloured(row.state)}]"
        yield line + click.style(f" after {after}" * bool(needs) + rules, dim=True) * bool(needs or rules)
        for child in children[row.id]:
            last = child is children[row.id][-1]
            yield from draw(child, trunk + ("└── " if last else "├── "), trunk + ("    " if last else "│   "))

    for main in children[None]:
        yield from draw(main, "", "")


def _label(row: Row) -> str:
    """Everything but words and plain punctuation becomes an entity, so that no title is read as markup."""
    text = ", ".join(filter(None, [f"{row.id} {row.title[:80]}", _rules(row)]))
    return re.sub(r"[^\w .,]", lambda found: f"#{ord(found[0])};", printable(text))


def mermaid(rows: list[Row]) -> Iterator[str]:
    children = _children(rows)

    def draw(row: Row, indent: str) -> Iterator[str]:
        if not children[row.id]:
            yield f'{indent}{row.id}["{_label(row)}<br>{row.state}"]:::{row.state}'
            return
        yield f'{indent}subgraph {row.id}["{_label(row)}"]'
        for child in children[row.id]:
            yield from draw(child, indent + "  ")
        yield f"{indent}end"

    yield "flowchart LR"
    for main in children[None]:
        for row in children[main.id] or [main]:
            yield from draw(row, "  ")
    yield from (
        f"  {need} {'-.->' if row.run_when else '-->'} {row.id}" for row in rows for need in row.dependencies or ()
    )
    for state in dict.fromkeys(row.state for row in rows):
        yield f"  classDef {state} fill:{_FILLS[state]},color:#111"
