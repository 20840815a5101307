"""The gateway over Streamable HTTP. It keeps no sessions, so any gateway on the same Redis can take any request.

A handshake client subscribes in one request and listens in another, perhaps on another gateway. So it is
given a session id after all, which names nothing but its subscriptions and cancelled requests, in Redis.
"""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

import mcp_types as types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import ValidationError
from sse_starlette import EventSourceResponse
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from taskloom_core import InvalidInputError, StoreError
from taskloom_core.serving.gateway_shared_state import SharedSet
from taskloom_core.serving.tokens import Identity, digest
from taskloom_mcp.events.hub import News
from taskloom_mcp.gateway import Context, Gateway
from taskloom_mcp.subscriptions import MOST_URIS, Subscription
from taskloom_mcp.tools.cancellation import CancelNotice
from taskloom_mcp.tools.toolset import Call, Toolset
from taskloom_mcp.workspaces import Workspaces

MOST_BODY_BYTES = 32 * 1_048_576
_SESSION = "mcp-session-id"
_SUBSCRIPTION_SECONDS = 86_400  # after its last use
_BACKLOG = 1_000
_MOST_NOTICE_BYTES = 65_536


def _subscribed_uris(call: Call, request: Request) -> SharedSet:
    """Those of the request's session."""
    topic = "subscriptions:" + digest(f"{request.headers[_SESSION]} {request.scope['identity'].user}")[:32]
    return call.workspace.served.shared_set(topic, _SUBSCRIPTION_SECONDS)


def _set_subscribed(uris: SharedSet, uri: str, subscribed: bool) -> None:
    if subscribed and (len(uris.read() | {uri}) > MOST_URIS or len(uri) > 2_000):
        raise InvalidInputError(f"Subscribe to at most {MOST_URIS} resources, with URIs of up to 2,000 characters.")
    uris.change(uri, subscribed)


class Endpoint:
    """The ASGI app for /mcp. It must be behind the guard, and `manager.run()` must be open."""

    def __init__(self, toolsets: Sequence[Toolset], workspaces: Workspaces) -> None:
        self._workspaces = workspaces
        server = Gateway(toolsets, workspaces, self).server
        self.manager = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=MOST_BODY_BYTES)

    def identify(self, context: Context) -> Identity:
        assert context.request
        identity: Identity = context.request.scope["identity"]
        return identity

    def cancel_notice(self, context: Context, call: Call) -> CancelNotice | None:
        if not context.request or not (session := context.request.headers.get(_SESSION)):
            return None
        return CancelNotice(call.workspace.served, session, call.identity.user, context.request_id)

    async def set_subscribed(self, context: Context, call: Call, uri: str, subscribed: bool) -> None:
        if not context.request or _SESSION not in context.request.headers:
            raise InvalidInputError("Send the Mcp-Session-Id header that came with the reply to initialize.")
        await call.threads.run(_set_subscribed, _subscribed_uris(call, context.request), uri, subscribed)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if _SESSION in request.headers and request.method in ("GET", "DELETE"):
            response = EventSourceResponse(self._updates(request)) if request.method == "GET" else Response()
            return await response(scope, receive, send)
        if _SESSION in request.headers:
            return await self._serve_in_session(request, receive, send)

        async def send_with_session(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)[_SESSION] = secrets.token_hex(16)
            await send(message)

        # Only `initialize` comes with neither a session nor the stateless protocol's method header.
        is_handshake = "mcp-method" not in request.headers
        return await self.manager.handle_request(scope, receive, send_with_session if is_handshake else send)

    async def _serve_in_session(self, request: Request, receive: Receive, send: Send) -> None:
        """Without sessions of its own, the SDK accepts a cancellation and drops it. So it is picked up in passing."""
        body = bytearray()

        async def receive_and_keep() -> Message:
            message = await receive()
            body.extend(message.get("body", b"")[: _MOST_NOTICE_BYTES - len(body)])
            return message

        async def send_once_posted(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 202:
                with suppress(ValidationError, StoreError):
                    await self._post_cancellation(request, types.CancelledNotification.model_validate_json(body))
            await send(message)

        await self.manager.handle_request(request.scope, receive_and_keep, send_once_posted)

    async def _post_cancellation(self, request: Request, cancelled: types.CancelledNotification) -> None:
        identity: Identity = request.scope["identity"]
        workspace = await self._workspaces.get(identity.workspace)
        notice = CancelNotice(workspace.served, request.headers[_SESSION], identity.user, cancelled.params.request_id)
        await workspace.threads.run(notice.post)

    async def _updates(self, request: Request) -> AsyncIterator[dict[str, str]]:
        identity: Identity = request.scope["identity"]
        call = Call(identity, await self._workspaces.get(identity.workspace))
        stored, heard = _subscribed_uris(call, request), asyncio.Queue[News](_BACKLOG)

        def hear(news: News) -> None:
            if heard.full():
                heard.get_nowait()
                news = news._replace(everything=True)
            heard.put_nowait(news)

        with call.workspace.hub.listening(hear):
            news = News([], {stored.topic}, False, False)
            while True:
                if stored.topic in news.groups or news.everything:
                    subscription = await Subscription.to(call, await call.threads.run(stored.read))
                for uri in subscription.changed_by(news):
                    update = {"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": uri}}
                    yield {"event": "message", "data": json.dumps(update)}
                news = await heard.get()
