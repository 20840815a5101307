"""Keeps a call that its client has given up on from leasing a task that nobody will hear of."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from taskloom_core import Claim, ConflictError, Orchestrator, TaskloomError
from taskloom_core.model.inputs import ClaimRequest
from taskloom_core.serving.served_workspace import ServedWorkspace
from taskloom_core.serving.tokens import digest
from taskloom_mcp.events.hub import Hub, News
from taskloom_mcp.threads import Threads, on_shared_thread

_KEPT_SECONDS = 900  # longer than any wait


class CallCancelledError(ConflictError):
    def __init__(self) -> None:
        super().__init__("The call was cancelled.")


class CancelNotice:
    """Word that one request is cancelled, from a handshake client over HTTP.

    It comes in a request of its own, perhaps to another gateway and perhaps first, so it goes through Redis.
    For every other kind of client, and when a connection drops, the SDK cancels the call itself.
    """

    def __init__(self, workspace: ServedWorkspace, session: str, user: str, request_id: object) -> None:
        topic = "request:cancelled:" + digest(repr((session, user, str(request_id))))[:32]
        self._flag = workspace.shared_flag(topic, _KEPT_SECONDS)

    def post(self) -> None:
        self._flag.set()

    def check(self) -> None:
        if self._flag.is_set():
            raise CallCancelledError

    @asynccontextmanager
    async def interrupting(self, hub: Hub) -> AsyncIterator[None]:
        def hear(news: News) -> None:
            if self._flag.topic in news.groups and not wait.expired():
                wait.reschedule(0)

        try:
            async with asyncio.timeout(None) as wait:
                with hub.listening(hear):
                    await on_shared_thread(self.check)
                    yield
        except TimeoutError:
            raise CallCancelledError from None


class Handover:
    """Claims on their way to a caller. They are given back unless the `async with` block ends normally."""

    def __init__(self, tasks: Orchestrator, threads: Threads, notice: CancelNotice | None) -> None:
        self._tasks, self._threads, self._notice = tasks, threads, notice
        self._claims: list[Claim] = []
        self._abandoned = False
        self._claiming = threading.Lock()

    def claim(self, request: ClaimRequest) -> list[Claim]:
        """Runs on a thread, which carries on when the call is cancelled."""
        with self._claiming:
            self._claims = [] if self._abandoned else self._tasks.claim(request)
            if self._claims and self._notice:
                self._notice.check()
            return self._claims

    def _give_back(self) -> None:
        with self._claiming:
            for claim in self._claims:
                with suppress(TaskloomError):  # it has been revoked, or else it will lapse
                    self._tasks.set_state(claim.id, "pending", token=claim.claim_token)

    def _abandon(self) -> None:
        self._abandoned = True
        if self._claiming.locked() or self._claims:
            self._threads.in_background(self._give_back)

    async def __aenter__(self) -> "Handover":
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            return self._abandon()
        try:
            await asyncio.sleep(0)  # a cancellation that came together with the claims is raised only at a pause
        except asyncio.CancelledError:
            self._abandon()
            raise
