"""The board's page, what it reads and its stream of changes. It writes by calling the tools themselves."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from taskloom.web import board_reads
from taskloom_core import InvalidInputError, NotFoundError
from taskloom_core.model.field_types import Via
from taskloom_mcp.events.hub import News
from taskloom_mcp.tools.toolset import Call, Toolset
from taskloom_mcp.workspaces import Workspaces

_STATIC = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_MOST_BODY_BYTES = 4 * 1_048_576
_BATCH_SECONDS = 0.1
_MOST_CHANGES = 20_000  # in one message; past that the page reads everything again


def _json(value: object) -> Response:
    return Response(to_json(value), media_type="application/json")


async def _body(request: Request) -> Any:
    data = bytearray()
    async for part in request.stream():
        data += part
        if len(data) > _MOST_BODY_BYTES:
            raise InvalidInputError(f"The request is over {_MOST_BODY_BYTES:,} bytes.")
    try:
        return from_json(data)
    except ValueError as error:
        raise InvalidInputError(f"The request is not JSON: {error}.") from None


async def _changes(call: Call) -> AsyncIterator[dict[str, str]]:
    """Its first message, and any after a gap, tells the page to read everything."""
    waiting: dict[str, Any] = {"everything": True, "tasks": {}}
    changed = asyncio.Event()

    def hear(news: News) -> None:
        for event in news.events:
            waiting["tasks"] |= event.tasks
        if news.everything or len(waiting["tasks"]) > _MOST_CHANGES:
            waiting.update(everything=True, tasks={})
        changed.set()

    with call.workspace.hub.listening(hear):
        while True:
            message = json.dumps(waiting)
            waiting.update(everything=False, tasks={})
            changed.clear()
            yield {"data": message}
            await asyncio.sleep(_BATCH_SECONDS)
            await changed.wait()


def routes(workspaces: Workspaces, toolsets: Sequence[Toolset]) -> list[BaseRoute]:
    tools = {name: tool for toolset in toolsets for name, tool in toolset.tools.items()}

    async def caller(request: Request) -> Call:
        identity = request.scope["identity"]  # a person, who sees what all of their clients have
        via: Via = "http" if request.headers.get("authorization", "").lower().startswith("bearer") else "board"
        return Call(identity.model_copy(update={"client": None}), await workspaces.get(identity.workspace), via=via)

    def reading(page: Callable[[Call, dict[str, str]], object]) -> Callable[[Request], Awaitable[Response]]:
        async def read(request: Request) -> Response:
            call = await caller(request)
            return await call.threads.run(lambda: _json(page(call, dict(request.query_params))))

        return read

    async def use_tool(request: Request) -> Response:
        if not (tool := tools.get(request.path_params["name"])):
            raise NotFoundError("There is no such tool.")
        return _json(await tool.run(await caller(request), await _body(request)))

    async def events(request: Request) -> Response:
        return EventSourceResponse(_changes(await caller(request)))

    async def me(request: Request) -> Response:
        return _json(request.scope["identity"].model_dump() | {"signedIn": "token" in request.scope})

    async def index(_request: Request) -> Response:
        return FileResponse(_STATIC / "index.html", headers={"content-security-policy": _POLICY})

    return [
        Route("/", index),
        Route("/api/me", me),
        Route("/api/events", events),
        Route("/api/tools/{name}", use_tool, methods=["POST"]),
        *(Route(f"/api/{name}", reading(page)) for name, page in board_reads.PAGES.items()),
        Mount("/static", StaticFiles(directory=_STATIC)),
    ]
