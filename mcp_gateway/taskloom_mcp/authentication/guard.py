"""The outermost layer of the HTTP server: every route passes its Host, Origin and token checks."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taskloom_core import StoreError
from taskloom_core.serving.tokens import Identity, Tokens, digest
from taskloom_mcp.authentication import origins
from taskloom_mcp.threads import on_shared_thread

SIGN_IN = "/signin"
_OPEN = ("/healthz", SIGN_IN)  # signing in checks its own code or token
_ADMIN = ("/rq", "/metrics")  # these span workspaces
_RECHECK_SECONDS = 0.5
_HEADERS = {
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, so each port has its own."""
    return f"taskloom-{request.url.port or 0}"


def refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status, {"www-authenticate": "Bearer"} if status == 401 else None)


class Guard:
    """Puts the caller's `identity` in the scope. With `anyone`, every caller has that one and needs no token."""

    def __init__(
        self,
        app: ASGIApp,
        tokens: Tokens,
        allowed_hosts: Collection[str],
        anyone: Identity | None,
        sign_in_page: Callable[[], Response],
    ) -> None:
        self._app, self._tokens, self._anyone, self._sign_in_page = app, tokens, anyone, sign_in_page
        self._allowed_hosts = [host.lower() for host in allowed_hosts]
        self._open_requests: dict[asyncio.Timeout, str] = {}
        self._watcher: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send) if scope["type"] == "lifespan" else None
        started = False

        async def send_safely(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, headers = True, MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            response = await self._admit(Request(scope))
        except StoreError:
            response = refusal(503, "Redis can't be reached, so the token can't be checked. Try again soon.")
        if not response and not await self._serve(scope, receive, send_safely):
            if started:
                return await send({"type": "http.response.body"})
            response = refusal(401, "The token has been revoked.")
        return await response(scope, receive, send_safely) if response else None

    async def _admit(self, request: Request) -> Response | None:
        path, headers = request.scope["path"], request.headers
        if objection := origins.objection(request, self._allowed_hosts):
            return refusal(403, objection)
        if path in _OPEN:
            return None
        identity = self._anyone
        if not identity:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer":
                token = request.cookies.get(cookie_name(request), "")
                if token and request.method not in origins.SAFE_METHODS and "origin" not in headers:
                    return refusal(403, "A change made with a cookie must say where it comes from.")
            request.scope["token"] = digest(token.strip())
            [identity] = await on_shared_thread(self._tokens.identify, [request.scope["token"]]) if token else [None]
        if not identity:
            if request.method == "GET" and "text/html" in headers.get("accept", ""):
                return self._sign_in_page()
            return refusal(401, "Send `Authorization: Bearer TOKEN`. Make one with `taskloom token create`.")
        if path.startswith(_ADMIN) and identity.role != "admin":
            return refusal(403, "This spans workspaces, so it needs a token with the admin role.")
        request.scope["identity"] = identity
        return None

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> bool:
        """Returns False if the token was revoked while the request was open."""
        try:
            async with asyncio.timeout(None) as request:
                if "token" in scope:
                    self._open_requests[request] = scope["token"]
                    self._watcher = self._watcher or asyncio.create_task(self._end_revoked())
                await self._app(scope, receive, send)
        except TimeoutError:
            if not request.expired():
                raise
        finally:
            self._open_requests.pop(request, None)
        return not request.expired()

    async def _end_revoked(self) -> None:
        while True:
            await asyncio.sleep(_RECHECK_SECONDS)
            if digests := list(set(self._open_requests.values())):
                with suppress(StoreError):
                    found = dict(zip(digests, await on_shared_thread(self._tokens.identify, digests), strict=True))
                    for request, token in self._open_requests.items():
                        if found.get(token, True) is None and not request.expired():
                            request.reschedule(0)
