"""Handlers for plan.yaml."""

import ast
import sysconfig
from pathlib import Path

from taskloom import TaskContext, handler


@handler
def measure(package: str) -> dict[str, str | int]:
    """Count the lines and functions in a package of the standard library."""
    sources = [path.read_bytes() for path in Path(sysconfig.get_path("stdlib"), package).rglob("*.py")]
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    return {
        "package": package,
        "lines": sum(source.count(b"\n") for source in sources),
        "functions": sum(isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) for node in nodes),
    }


@handler
async def report(packages: list[dict[str, str | int]]) -> str:
    """Lay measurements out as a table."""
    return "\n".join("{package:>10}: {lines:>6,} lines, {functions:>4} functions".format(**row) for row in packages)


@handler
def publish(text: str, context: TaskContext) -> None:
    """Print a report. The first attempt fails on purpose, to show a retry."""
    if context.attempt == 1:
        raise ConnectionError("the first attempt fails on purpose")
    print(text)
