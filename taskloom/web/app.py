"""Puts every route behind the guard, and serves them."""

import asyncio
import logging
import socket
from collections.abc import Sequence
from contextlib import closing, suppress

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route

from taskloom.web import board, dashboard, metrics, signin
from taskloom_core import ConflictError, InvalidInputError, NotFoundError, StoreError, TaskloomError
from taskloom_core.administration import Administration
from taskloom_core.projects.settings import Settings
from taskloom_core.serving.monitoring import Monitor
from taskloom_core.serving.tokens import Identity
from taskloom_core.store.connection import Server
from taskloom_mcp.authentication.guard import Guard, refusal
from taskloom_mcp.tools.toolset import ForbiddenError, Toolset
from taskloom_mcp.toolsets import load
from taskloom_mcp.transports.http import Endpoint
from taskloom_mcp.workspaces import Workspaces

log = logging.getLogger("taskloom.gateway")

_OPENING_SECONDS = 1
_STATUSES = {InvalidInputError: 400, ForbiddenError: 403, NotFoundError: 404, ConflictError: 409, StoreError: 503}


def _refuse(_request: Request, error: Exception) -> Response:
    return refusal(next(status for kind, status in _STATUSES.items() if isinstance(error, kind)), str(error))


def _monitoring(monitor: Monitor) -> list[Route]:
    def health(_request: Request) -> Response:
        if not monitor.is_reachable():
            return PlainTextResponse("Redis can't be reached\n", 503)
        return PlainTextResponse("ok\n")

    def figures(_request: Request) -> Response:
        return Response(metrics.render(monitor), media_type=CONTENT_TYPE_LATEST)

    return [Route("/healthz", health), Route("/metrics", figures)]


async def serve(
    settings: Settings, server: Server, toolsets: Sequence[Toolset], listener: socket.socket, anyone: Identity | None
) -> None:
    with closing(Workspaces(settings, (toolset.warm_up for toolset in toolsets), server=server)) as workspaces:
        # If the gateway's own workspace is paused, the others are served meanwhile.
        opening = asyncio.create_task(workspaces.get(settings.workspace))
        await asyncio.wait([opening], timeout=_OPENING_SECONDS)
        if opening.done():
            opening.result()
        tokens, endpoint = Administration.on(server, settings.workspace).tokens, Endpoint(toolsets, workspaces)
        routes = [
            Route("/mcp", endpoint),
            Mount("/rq", dashboard.app(server.redis, settings.workspace)),
            *_monitoring(Monitor(server, settings.workspace)),
            *signin.routes(tokens),
            *board.routes(workspaces, load("all")),
        ]
        app = Starlette(routes=routes, exception_handlers={TaskloomError: _refuse})
        guarded = Guard(app, tokens, settings.allowed_hosts, anyone, signin.page)
        # No access log, since a sign-in link's code is in its URL.
        config = uvicorn.Config(
            guarded, log_config=None, access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=2
        )
        async with endpoint.manager.run():
            with suppress(KeyboardInterrupt):  # uvicorn raises the signal again once it has shut down
                await uvicorn.Server(config).serve([listener])
