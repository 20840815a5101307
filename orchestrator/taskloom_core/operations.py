"""Every operation of the library, written once, as steps. client.py and async_client.py run them."""

import builtins
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from taskloom_core.admin import workspaces
from taskloom_core.claiming import agent_claims, resuming
from taskloom_core.claiming.bounded_delivery import BoundedDelivery
from taskloom_core.claiming.client_presence import Client
from taskloom_core.memory.operations import MemoryOperations
from taskloom_core.model import limits
from taskloom_core.model.errors import InvalidInputError, NotFoundError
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
from taskloom_core.reading import handler_catalog, listing, result_excerpts, results
from taskloom_core.store.engine import with_engine
from taskloom_core.store.protocol import Store
from taskloom_core.store.request_ids import Request
from taskloom_core.store.steps import Steps
from taskloom_core.store.waiting import NotYet, until
from taskloom_core.store.wire import decode_replies, encode_edits

Id = str | int
Fields = Mapping[str, Any]

_RESULTS_IN_STATUS = 100  # a larger group's results are read with `get`


class Operations:
    """What one user can do in one workspace. See store/steps.py.

    With `most_bytes`, containers' results and what comes with claims are read only so far, and marked where cut.
    """

    def __init__(self, store: Store, user: str, client: Client | None = None, most_bytes: int | None = None) -> None:
        self.store, self.user, self.client, self._most_bytes = store, user, client, most_bytes
        self._memories = MemoryOperations(store)

    def _request(self, request_id: str | None) -> Request | None:
        return None if request_id is None else Request(self.user, request_id)

    # Adding

    def submit(self, plan: Plan | Fields, *, again: bool = False, request_id: str | None = None) -> Steps[Group]:
        """Store a plan, whole or not at all. A named one is stored once, unless `again` asks for a new run of it."""
        plan = parse(Plan, plan)
        draft, configs = Draft(plan.subtasks, plan.main_task), [subtask.execution_config for subtask in plan.subtasks]
        warnings = yield from handler_catalog.check(self.store, configs, draft.label)
        named: dict[str, Any] = {}
        if plan.group_id:
            named = {
                "name": plan.group_id,
                "fingerprint": submission.fingerprint(plan),
                "has_handlers": any(config and config.handler for config in configs),
                "again": again,
                "find_alike": partial(_group_made_from, plan.group_id, draft),
            }
        reply = yield from submission.send(self.store, draft, self._request(request_id), **named)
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
        /,
        todo: str | Todo | Fields,
        *,
        memories: Sequence[str] | None = None,
        request_id: str | None = None,
        **fields: Any,
    ) -> Steps[Task]:
        """Store one task, given whole or as a title and fields. It is linked to the `memories`."""
        todo = parse(Todo, {"title": todo, **fields} if isinstance(todo, str) else _merged(todo, fields))
        draft = Draft([todo])
        if memories:
            draft.rest(0).setdefault("texts", {})["links"] = yield from self._memories.links(memories)
        yield from handler_catalog.check(self.store, [todo.execution_config], draft.label)
        reply = yield from submission.send(self.store, draft, self._request(request_id), group=todo.group_id, show=True)
        return _task_in(reply)

    def add_subtasks(
        self,
        task_id: Id,
        subtasks: Sequence[Subtask | Fields],
        *,
        token: str | None = None,
        request_id: str | None = None,
    ) -> Steps[Added]:
        """Put tasks under a stored one. That makes it a container, and ends its attempt if it has one."""
        checked = parse(Extension, {"subtasks": subtasks}).subtasks
        draft = Draft(checked)
        warnings = yield from handler_catalog.check(
            self.store, [subtask.execution_config for subtask in checked], draft.label
        )
        args: dict[str, Any] = {"parent": task_number(task_id), "token": token or None, "user": self.user}
        first = (yield from submission.send(self.store, draft, self._request(request_id), **args))["first"]
        return Added(task_ids=decode_replies.ids(range(first, first + draft.count)), warnings=warnings)

    # Reading

    def get(self, task_id: Id, *, container_result: bool = True) -> Steps[Task]:
        """A whole task. A finished container's result is the list of its children's, unless that is declined."""
        task = decode_replies.task((yield from self.store.read("get", {"ids": [task_number(task_id)]}))[0])
        if container_result:
            yield from self._add_container_result(task)
        return task

    def _add_container_result(self, task: Task) -> Steps[None]:
        if not task.has_container_result:
            return
        number = task.id[1:]
        if self._most_bytes:
            task.result = yield from result_excerpts.within(self.store, number, self._most_bytes)
        else:
            task.result = (yield from results.of(self.store, [number])).get(number)

    def results(self, task_ids: Sequence[Id]) -> Steps[dict[str, Any]]:
        """The results of those of the tasks whose work is done, by id."""
        found = yield from results.of(self.store, map(task_number, task_ids))
        return {f"t{number}": result for number, result in found.items()}

    def result_beginning(self, task_id: Id, most_bytes: int) -> Steps[result_excerpts.Excerpt]:
        """About so much of a result's JSON. Its whole length is given only if that is all of it."""
        return result_excerpts.beginning(self.store, task_number(task_id), most_bytes)

    def result_part(self, task_id: Id, offset: int, most_bytes: int) -> Steps[result_excerpts.Excerpt]:
        """About so much of a result's JSON from `offset` on, with its whole length."""
        return result_excerpts.part(self.store, task_number(task_id), offset, most_bytes)

    def fill_params(self, task_id: str, params: Any, sources: Any) -> Steps[Any]:
        """The params of a worker's assignment, with the results that they refer to."""
        return results.fill_params(self.store, task_id, params, sources)

    def rows(self, task_ids: Sequence[Id]) -> Steps[builtins.list[Row]]:
        """The cards of those of the tasks that exist."""
        found = yield from listing.rows_of(self.store, [*map(task_number, task_ids)])
        return [*map(Row.model_validate, found)]

    def list(self, /, wanted: Filter | Fields | None = None, **filters: Any) -> Steps[Page]:
        """A page of rows, group by group in the order of creation. See `Filter`."""
        return listing.page(self.store, parse(Filter, _merged(wanted, filters)))

    def cards(
        self,
        wanted: Fields,
        *,
        priority: Priority | None = None,
        among: Sequence[State] | None = None,
        newest_first: bool = False,
    ) -> Steps[Page]:
        """As `list`, with each row's priority, handler, group, holder and error. `among` narrows it to some states."""
        checked = parse(Filter, wanted)
        return listing.page(self.store, checked, priority=priority, among=among, cards=True, descending=newest_first)

    def failures(self, limit: int) -> Steps[Page]:
        """The newest of the failed tasks that are not containers."""
        return listing.failures(self.store, limit)

    def ready(self, group_id: str | None = None, *, limit: int = 50, cursor: str | None = None) -> Steps[Page]:
        """The tasks that can start now, by priority and then order."""
        paging = parse(Paging, {"limit": limit, "cursor": cursor})
        if paging.cursor and paging.cursor[0] not in "123":
            raise InvalidInputError("That cursor is from another kind of list.")
        args = {"group": group_id or None, "limit": paging.limit, "after": paging.cursor}
        return decode_replies.page((yield from self.store.read("ready", args)))

    def status(
        self, target: str | Sequence[Id], *, limit: int = 50, cursor: str | None = None, container_result: bool = True
    ) -> Steps[Status]:
        """How a group stands, and why it is not moving if it isn't. `target` is its id, or a list of task ids."""
        paging = parse(Paging, {"limit": limit, "cursor": cursor})
        listing.check_cursor(paging.cursor)
        args = _target(target) | {"limit": paging.limit, "after": paging.cursor}
        status = decode_replies.status((yield from self.store.read("status", args)))
        if container_result and status.main_task and sum(status.counts.values()) <= _RESULTS_IN_STATUS:
            yield from self._add_container_result(status.main_task)
        return status

    def progress(self, target: str | Sequence[Id]) -> Steps[Progress]:
        """Only the outcome and counts of `status`."""
        return decode_replies.progress((yield from self.store.read("status", _target(target) | {"brief": True})))

    def graph(self, group_id: str) -> Steps[builtins.list[Row]]:
        """Every task of a group, with its parent and dependencies."""
        return listing.graph(self.store, group_id)

    def digest(self, limit: int) -> Steps[listing.Digest]:
        """What is in progress, ready, blocked, failed and overdue: up to `limit` rows of each."""
        return listing.digest(self.store, limit)

    def overview(self, *, limit: int = 50, cursor: str | None = None) -> Steps[Overview]:
        """The workspace's counts, and its groups, newest first."""
        paging = parse(Paging, {"limit": limit, "cursor": cursor})
        reply = yield from self.store.read("overview", {"limit": paging.limit, "after": paging.cursor})
        return decode_replies.overview(reply)

    def handlers(self) -> Steps[builtins.list[Handler]]:
        return handler_catalog.handlers(self.store)

    def workers(self) -> Steps[builtins.list[Worker]]:
        """The workspace's live workers, ours and stock."""
        return with_engine(handler_catalog.workers)

    def is_offered(self, handler: str) -> Steps[bool]:
        """Whether a live worker runs this handler."""
        return handler in (yield from handler_catalog.live.steps(self.store, [handler]))

    def why_unserved(self, handler: str) -> Steps[str | None]:
        """Why no worker would run this handler for this checkout, if none would."""
        if (yield from self.is_offered(handler)):
            return None
        return (yield from handler_catalog.missing(self.store, handler))

    def wait(
        self,
        target: str | Sequence[Id],
        timeout: float | None = None,
        *,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Steps[Status]:
        """The status, as soon as its outcome is not `running` or the time is up. Outlasts an outage."""

        def look(is_last: bool) -> Steps[Status | NotYet]:
            progress = yield from self.progress(target)
            if on_progress:
                on_progress(progress)
            if progress.outcome == "running" and not is_last:
                return NotYet(progress.event, progress)
            return (yield from self.status(target))

        return until(self.store, look, timeout, outlasts_outages=True)

    # Changing

    def update(
        self,
        /,
        task_id: Id,
        changes: Changes | Fields | None = None,
        *,
        state: Move | None = None,
        memories: Sequence[str] | None = None,
        request_id: str | None = None,
        **fields: Any,
    ) -> Steps[Change]:
        """Edit a task, and move it to a `state`, all or nothing. See `Changes`. `memories` replace its links."""
        changes = parse(Changes, _merged(changes, fields))
        args = encode_edits.arguments(changes)
        if state:
            args["state"] = parse(StateChange, {"state": state}).state
        if memories is not None:
            args["texts"]["links"] = bool(memories) and (yield from self._memories.links(memories))
        yield from handler_catalog.check(self.store, [changes.execution_config], lambda _: f"t{task_number(task_id)}")
        return (yield from self._update(task_id, args, request_id))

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
    ) -> Steps[Change]:
        """Move a task. `pending` retries it or gives it back, and `running` with the token renews a claim."""
        move = parse(StateChange, {"state": state, "claimToken": token, "error": error, "note": note})
        return self._update(task_id, encode_edits.move_arguments(move, result), request_id)

    def start(self, task_id: Id) -> Steps[Change]:
        """Take a task with no token and no lease."""
        return self.set_state(task_id, "running")

    def complete(self, task_id: Id, result: Any = None, *, token: str | None = None) -> Steps[Change]:
        return self.set_state(task_id, "completed", result=result, token=token)

    def fail(self, task_id: Id, error: str, *, token: str | None = None) -> Steps[Change]:
        return self.set_state(task_id, "failed", error=error, token=token)

    def cancel(self, task_id: Id) -> Steps[Change]:
        """Stop a task, or all that is unfinished in a container, revoking any claim."""
        return self.set_state(task_id, "cancelled")

    def retry(self, task_id: Id) -> Steps[Change]:
        """Offer a failed or cancelled task again, or all such tasks in a container."""
        return self._update(task_id, {"state": "retried"}, None)

    def verify(self, task_id: Id, verdict: Verdict = "verified", notes: str | None = None) -> Steps[Change]:
        return self.update(task_id, verificationStatus=verdict, verificationNotes=notes)

    def _update(self, task_id: Id, args: dict[str, Any], request_id: str | None) -> Steps[Change]:
        args |= {"id": task_number(task_id), "user": self.user, "client": self.client and self.client.id}
        args["checkout"] = self.store.place.checkout if args.get("handler") else None
        reply = yield from self.store.write("update", args, self._request(request_id))
        return Change.model_validate(
            decode_replies.effects(reply) | decode_replies.cancelled(reply) | {"task": _task_in(reply)}
        )

    def reset(self, task_id: Id, *, dependents: bool = False, request_id: str | None = None) -> Steps[Affected]:
        """Start a task, and all in it, again from the first attempt; with `dependents`, all that follow it too."""
        reply = yield from self.store.write(
            "reset", {"id": task_number(task_id), "dependents": dependents}, self._request(request_id)
        )
        return Affected.model_validate(decode_replies.affected(reply))

    def delete(self, task_id: Id, *, force: bool = False, request_id: str | None = None) -> Steps[Deletion]:
        """Delete a task. Its dependents inherit its dependencies.

        It takes `force` if it has subtasks, is unfinished and has dependents, or has a result that is still needed.
        """
        reply = yield from self.store.write(
            "delete", {"id": task_number(task_id), "force": force}, self._request(request_id)
        )
        return Deletion.model_validate(decode_replies.effects(reply) | decode_replies.affected(reply))

    # Working as an agent

    def claim(
        self,
        /,
        request: ClaimRequest | Fields | None = None,
        *,
        wait: float = 0,
        request_id: str | None = None,
        **fields: Any,
    ) -> Steps[builtins.list[Claim]]:
        """Claim ready tasks that name no handler, waiting up to `wait` seconds for one. See `ClaimRequest`."""
        wanted, label = parse(ClaimRequest, _merged(request, fields)), self._request(request_id)

        def look(is_last: bool) -> Steps[builtins.list[Claim] | NotYet]:
            made, event = yield from agent_claims.claim(self._delivery(), self.user, self.client, wanted, label)
            return made if made or is_last else NotYet(event)

        # A claim whose reply was lost may have been made, so the caller must hear of a long outage.
        return until(self.store, look, wait, outlasts_outages=False)

    def resume(self, agent: str | None = None, *, with_claims: bool = True) -> Steps[Briefing]:
        """This caller's claims, those that gone clients have abandoned, and how the workspace stands."""
        notice = yield from self.upgrade_notice()
        return (
            yield from resuming.briefing(
                self._delivery(), self.user, self.client, agent, with_claims=with_claims, notice=notice
            )
        )

    def upgrade_notice(self) -> Steps[str | None]:
        """What to tell someone whose repository's own workspace is empty, while `default` may hold their work."""
        return workspaces.upgrade_notice.steps(self.store)

    def _delivery(self) -> agent_claims.Delivery:
        return BoundedDelivery(self.store, self._most_bytes) if self._most_bytes else agent_claims.Delivery(self.store)


def _group_made_from(name: str, draft: Draft) -> Steps[str | None]:
    from taskloom_core.admin.transfer.plan_matching import group_made_from

    return with_engine(lambda engine: group_made_from(engine, name, draft))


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
