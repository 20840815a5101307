"""The typed library. Whatever the `tasks` toolset does, it does through this class."""

import builtins
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from taskloom_core.claiming import agent_claims, resuming
from taskloom_core.claiming.mcp_clients import Client
from taskloom_core.memory.store import Memories
from taskloom_core.model import limits
from taskloom_core.model.errors import InvalidInputError, NotFoundError, UnavailableError
from taskloom_core.model.inputs import (
    Changes,
    ClaimRequest,
    Extension,
    Filter,
    Move,
    Paging,
    Plan,
    Priority,
    State,
    StateChange,
    Subtask,
    Todo,
    Verdict,
)
from taskloom_core.model.outputs import (
    Added,
    Affected,
    Briefing,
    Change,
    Claim,
    Deletion,
    Group,
    Handler,
    Overview,
    Page,
    Progress,
    Row,
    Status,
    Task,
    Worker,
)
from taskloom_core.model.parsing import parse, task_number
from taskloom_core.planning import submission
from taskloom_core.planning.drafts import Draft
from taskloom_core.projects.places import Place
from taskloom_core.projects.settings import Settings
from taskloom_core.reading import handler_catalog, listing, results
from taskloom_core.store.connection import Server
from taskloom_core.store.engine import Engine
from taskloom_core.store.request_ids import Request
from taskloom_core.store.sweeper import INTERVAL, sweep
from taskloom_core.store.wire import decode_replies, encode_edits

Id = str | int
Fields = Mapping[str, Any]

_RESULTS_IN_STATUS = 100  # a larger group's results are read with `get`


class Orchestrator:
    """One user's view of one workspace. Safe to share between threads.

    A write that takes a `request_id` can be repeated with the same one for ten minutes, without repeating its effect.
    """

    def __init__(self, engine: Engine, user: str, client: Client | None = None) -> None:
        self.engine, self.user, self.client = engine, user, client
        self.memories = Memories(engine)

    @classmethod
    def connect(cls, url: str | None = None, *, workspace: str | None = None, user: str | None = None) -> Self:
        """Connect to the Redis at `url`. What is not given comes from the settings."""
        return cls.from_settings(Settings.load(redis_url=url, workspace=workspace, user=user))

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(Engine(Server.open(settings), settings.workspace, place=Place.of(settings)), settings.user)

    def close(self) -> None:
        self.engine.server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(self, request_id: str | None) -> Request | None:
        return None if request_id is None else Request(self.user, request_id)

    # Adding

    def submit(self, plan: Plan | Fields, *, again: bool = False, request_id: str | None = None) -> Group:
        """Store a plan, whole or not at all. A named one is stored once, unless `again` asks for a new run of it."""
        plan = parse(Plan, plan)
        draft, configs = Draft(plan.subtasks, plan.main_task), [subtask.execution_config for subtask in plan.subtasks]
        warnings = handler_catalog.check(self.engine, configs, draft.label)
        named = plan.group_id and {
            "name": plan.group_id,
            "fingerprint": submission.fingerprint(plan),
            "has_handlers": any(config and config.handler for config in configs),
            "again": again,
        }
        reply = submission.send(self.engine, draft, self._request(request_id), **named or {})
        first = reply["first"]
        return Group(
            group_id=reply.get("group_id", ""),
            main_task_id=f"t{first}",
            task_ids=decode_replies.ids(range(first + 1, first + draft.count)),
            created="repeated" not in reply,
            warnings=warnings,
        )

    def add(
        self,
        todo: str | Todo | Fields,
        *,
        memories: Sequence[str] | None = None,
        request_id: str | None = None,
        **fields: Any,
    ) -> Task:
        """Store one task, given whole or as a title and fields. It is linked to the `memories`."""
        todo = parse(Todo, {"title": todo, **fields} if isinstance(todo, str) else _merged(todo, fields))
        draft = Draft([todo])
        if memories:
            draft.rest(0).setdefault("texts", {})["links"] = self.memories.links(memories)
        handler_catalog.check(self.engine, [todo.execution_config], draft.label)
        return _task_in(submission.send(self.engine, draft, self._request(request_id), group=todo.group_id, show=True))

    def add_subtasks(
        self,
        task_id: Id,
        subtasks: Sequence[Subtask | Fields],
        *,
        token: str | None = None,
        request_id: str | None = None,
    ) -> Added:
        """Put tasks under a stored one. That makes it a container, and ends its attempt if it has one."""
        checked = parse(Extension, {"subtasks": subtasks}).subtasks
        draft = Draft(checked)
        warnings = handler_catalog.check(self.engine, [subtask.execution_config for subtask in checked], draft.label)
        args = {"parent": task_number(task_id), "token": token or None, "user": self.user}
        first = submission.send(self.engine, draft, self._request(request_id), **args)["first"]
        return Added(task_ids=decode_replies.ids(range(first, first + draft.count)), warnings=warnings)

    # Reading

    def get(self, task_id: Id, *, container_result: bool = True) -> Task:
        """A whole task. A finished container's result is the list of its children's, unless that is declined."""
        task = decode_replies.task(self.engine.read("get", {"ids": [task_number(task_id)]})[0])
        return self._with_result(task) if container_result else task

    def _with_result(self, task: Task) -> Task:
        if task.has_container_result:
            task.result = self._container_result(task.id[1:])
        return task

    def _container_result(self, number: str) -> Any:
        return results.of(self.engine, [number]).get(number)

    def list(self, wanted: Filter | Fields | None = None, **filters: Any) -> Page:
        """A page of rows, group by group in the order of creation. See `Filter`."""
        return listing.page(self.engine, parse(Filter, _merged(wanted, filters)))

    def cards(
        self,
        wanted: Fields,
        *,
        priority: Priority | None = None,
        among: Sequence[State] | None = None,
        newest_first: bool = False,
    ) -> Page:
        """As `list`, with each row's priority, handler, group, holder and error. `among` narrows it to some states."""
        checked = parse(Filter, wanted)
        return listing.page(self.engine, checked, priority=priority, among=among, cards=True, descending=newest_first)

    def failures(self, limit: int) -> Page:
        """The newest of the failed tasks that are not containers."""
        return listing.failures(self.engine, limit)

    def ready(self, group_id: str | None = None, *, limit: int = 50, cursor: str | None = None) -> Page:
        """The tasks that can start now, by priority and then order."""
        paging = parse(Paging, {"limit": limit, "cursor": cursor})
        if paging.cursor and paging.cursor[0] not in "123":
            raise InvalidInputError("That cursor is from another kind of list.")
        args = {"group": group_id or None, "limit": paging.limit, "after": paging.cursor}
        return decode_replies.page(self.engine.read("ready", args))

    def status(
        self, target: str | Sequence[Id], *, limit: int = 50, cursor: str | None = None, container_result: bool = True
    ) -> Status:
        """How a group stands, and why it is not moving if it isn't. `target` is its id, or a list of task ids."""
        paging = parse(Paging, {"limit": limit, "cursor": cursor})
        listing.check_cursor(paging.cursor)
        status = decode_replies.status(
            self.engine.read("status", _target(target) | {"limit": paging.limit, "after": paging.cursor})
        )
        if container_result and status.main_task and sum(status.counts.values()) <= _RESULTS_IN_STATUS:
            self._with_result(status.main_task)
        return status

    def progress(self, target: str | Sequence[Id]) -> Progress:
        """Only the outcome and counts of `status`."""
        return decode_replies.progress(self.engine.read("status", _target(target) | {"brief": True}))

    def graph(self, group_id: str) -> builtins.list[Row]:
        """Every task of a group, with its parent and dependencies."""
        return listing.graph(self.engine, group_id)

    def digest(self, limit: int) -> listing.Digest:
        """What is in progress, ready, blocked, failed and overdue: up to `limit` rows of each."""
        return listing.digest(self.engine, limit)

    def overview(self, *, limit: int = 50, cursor: str | None = None) -> Overview:
        """The workspace's counts, and its groups, newest first."""
        paging = parse(Paging, {"limit": limit, "cursor": cursor})
        return decode_replies.overview(self.engine.read("overview", {"limit": paging.limit, "after": paging.cursor}))

    def handlers(self) -> builtins.list[Handler]:
        return handler_catalog.handlers(self.engine)

    def workers(self) -> builtins.list[Worker]:
        """The workspace's live workers, ours and stock."""
        return handler_catalog.workers(self.engine)

    def is_offered(self, handler: str) -> bool:
        """Whether a live worker runs this handler."""
        return handler in handler_catalog.live(self.engine, [handler])

    def why_unserved(self, handler: str) -> str | None:
        """Why no worker would run this handler for this checkout, if none would."""
        return None if self.is_offered(handler) else handler_catalog.missing(self.engine, handler)

    def wait(
        self,
        target: str | Sequence[Id],
        timeout: float | None = None,
        *,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Status:
        """The status, as soon as its outcome is not `running` or the time is up. Outlasts an outage."""
        began = time.monotonic()
        deadline = began + (float("inf") if timeout is None else timeout)
        while True:
            try:
                progress = self.progress(target)
                if on_progress:
                    on_progress(progress)
                if progress.outcome != "running" or time.monotonic() >= deadline:
                    return self.status(target)
                time.sleep(pace(began, progress))
                self._await_event(progress.event, deadline)
            except UnavailableError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(pace(began))

    def _await_event(self, after: str, deadline: float) -> None:
        if not self.engine.events(after, min(INTERVAL, deadline - time.monotonic()), most=1):
            sweep(self.engine)  # this may be the only process alive

    # Changing

    def update(
        self,
        task_id: Id,
        changes: Changes | Fields | None = None,
        *,
        state: Move | None = None,
        memories: Sequence[str] | None = None,
        request_id: str | None = None,
        **fields: Any,
    ) -> Change:
        """Edit a task, and move it to a `state`, all or nothing. See `Changes`. `memories` replace its links."""
        changes = parse(Changes, _merged(changes, fields))
        args = encode_edits.arguments(changes)
        if state:
            args["state"] = parse(StateChange, {"state": state}).state
        if memories is not None:
            args["texts"]["links"] = bool(memories) and self.memories.links(memories)
        handler_catalog.check(self.engine, [changes.execution_config], lambda _: f"t{task_number(task_id)}")
        return self._update(task_id, args, request_id)

    def set_state(
        self,
        task_id: Id,
        state: Move,
        *,
        token: str | None = None,
        result: Any = None,
        error: str | None = None,
        note: str | None = None,
        request_id: str | None = None,
    ) -> Change:
        """Move a task. `pending` retries it or gives it back, and `running` with the token renews a claim."""
        move = parse(StateChange, {"state": state, "claimToken": token, "error": error, "note": note})
        return self._update(task_id, encode_edits.move_arguments(move, result), request_id)

    def start(self, task_id: Id) -> Change:
        """Take a task with no token and no lease."""
        return self.set_state(task_id, "running")

    def complete(self, task_id: Id, result: Any = None, *, token: str | None = None) -> Change:
        return self.set_state(task_id, "completed", result=result, token=token)

    def fail(self, task_id: Id, error: str, *, token: str | None = None) -> Change:
        return self.set_state(task_id, "failed", error=error, token=token)

    def cancel(self, task_id: Id) -> Change:
        """Stop a task, or all that is unfinished in a container, revoking any claim."""
        return self.set_state(task_id, "cancelled")

    def retry(self, task_id: Id) -> Change:
        """Offer a failed or cancelled task again, or all such tasks in a container."""
        return self._update(task_id, {"state": "retried"}, None)

    def verify(self, task_id: Id, verdict: Verdict = "verified", notes: str | None = None) -> Change:
        return self.update(task_id, verificationStatus=verdict, verificationNotes=notes)

    def _update(self, task_id: Id, args: dict[str, Any], request_id: str | None) -> Change:
        args |= {"id": task_number(task_id), "user": self.user, "client": self.client and self.client.id}
        args["checkout"] = self.engine.place.checkout if args.get("handler") else None
        reply = self.engine.write("update", args, self._request(request_id))
        return Change.model_validate(
            decode_replies.effects(reply) | decode_replies.cancelled(reply) | {"task": _task_in(reply)}
        )

    def reset(self, task_id: Id, *, dependents: bool = False, request_id: str | None = None) -> Affected:
        """Start a task, and all in it, again from the first attempt; with `dependents`, all that follow it too."""
        reply = self.engine.write(
            "reset", {"id": task_number(task_id), "dependents": dependents}, self._request(request_id)
        )
        return Affected.model_validate(decode_replies.affected(reply))

    def delete(self, task_id: Id, *, force: bool = False, request_id: str | None = None) -> Deletion:
        """Delete a task. Its dependents inherit its dependencies.

        It takes `force` if it has subtasks, is unfinished and has dependents, or has a result that is still needed.
        """
        reply = self.engine.write("delete", {"id": task_number(task_id), "force": force}, self._request(request_id))
        return Deletion.model_validate(decode_replies.effects(reply) | decode_replies.affected(reply))

    # Working as an agent

    def claim(
        self,
        request: ClaimRequest | Fields | None = None,
        *,
        wait: float = 0,
        request_id: str | None = None,
        **fields: Any,
    ) -> builtins.list[Claim]:
        """Claim ready tasks that name no handler, waiting up to `wait` seconds for one. See `ClaimRequest`."""
        request, began = parse(ClaimRequest, _merged(request, fields)), time.monotonic()
        while True:
            made, event = agent_claims.claim(
                self._delivery(), self.user, self.client, request, self._request(request_id)
            )
            if made or time.monotonic() >= began + wait:
                return made
            self._await_event(event, began + wait)
            time.sleep(pace(began))

    def resume(self, agent: str | None = None, *, with_claims: bool = True) -> Briefing:
        """This caller's claims, those that gone clients have abandoned, and how the workspace stands."""
        return resuming.briefing(self._delivery(), self.user, self.client, agent, with_claims=with_claims)

    def _delivery(self) -> agent_claims.Delivery:
        return agent_claims.Delivery(self.engine)


def pace(began: float, progress: Progress | None = None) -> float:
    """How long a waiter rests between looks, to spare a busy Redis: less as the end comes near."""
    waited = time.monotonic() - began
    if progress and (done := progress.counts.get("completed")):
        return min(waited * (sum(progress.counts.values()) - done) / done / 3, waited, 0.05)
    return min(waited / 10, 0.05)


def _merged(given: object, fields: dict[str, Any]) -> object:
    if not fields:
        return {} if given is None else given
    return {**dict(given or {}), **fields}  # type: ignore[call-overload]


def _task_in(reply: decode_replies.Raw) -> Task:
    if "task" not in reply:
        raise NotFoundError("The change was made, and the task has since been deleted.")
    return decode_replies.task(reply["task"])


def _target(target: str | Sequence[Id]) -> dict[str, Any]:
    if isinstance(target, str):
        return {"group": target}
    if not 0 < len(target) <= limits.WAITED_TASKS:
        raise InvalidInputError(f"Name from 1 to {limits.WAITED_TASKS} tasks, or a group.")
    return {"ids": list(dict.fromkeys(map(task_number, target)))}
