"""Every operation of the library, written once, as steps. client.py and async_client.py run them."""

import builtins
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from taskloom_core.admin import workspaces
from taskloom_core.automation import schedules
from taskloom_core.claiming import agent_claims, resuming
from taskloom_core.claiming.bounded_delivery import BoundedDelivery
from taskloom_core.claiming.client_presence import Client
from taskloom_core.memory.operations import MemoryOperations
from taskloom_core.model import json_values, limits
from taskloom_core.model.errors import ConflictError, InvalidInputError, NotFoundError
from taskloom_core.model.field_types import Via
from taskloom_core.model.inputs import (
    Changes,
    ClaimRequest,
    Extension,
    Filter,
    Move,
    Paging,
    Plan,
    Priority,
    Question,
    Signal,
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
    Inbox,
    Overview,
    Page,
    Progress,
    Row,
    Signalled,
    Status,
    Task,
    Worker,
)
from taskloom_core.model.parsing import loose_number, parse, task_number
from taskloom_core.model.schedules import Schedule, Schedules
from taskloom_core.planning import plan_inputs, submission
from taskloom_core.planning.drafts import Draft
from taskloom_core.reading import handler_catalog, listing, result_excerpts, results, task_keys
from taskloom_core.store import waiting
from taskloom_core.store.engine import with_engine
from taskloom_core.store.protocol import Store
from taskloom_core.store.request_ids import Request
from taskloom_core.store.steps import Steps
from taskloom_core.store.waiting import WAITED_THROUGH, NotYet, Until
from taskloom_core.store.wire import decode_replies, encode_edits, task_rows

Id = str | int
Fields = Mapping[str, Any]

_QUESTION_TITLE = 200
_RESULTS_IN_STATUS = 100  # a larger group's results are read with `get`


class Operations:
    """What one user can do in one workspace. See store/steps.py.

    With `most_bytes`, containers' results and what comes with claims are read only so far, and marked where cut.
    Wherever a task's id goes, so can GROUP/KEY.
    """

    def __init__(
        self, store: Store, user: str, client: Client | None = None, most_bytes: int | None = None, via: Via = "library"
    ) -> None:
        self.store, self.user, self.client, self._most_bytes = store, user, client, most_bytes
        self._memories = MemoryOperations(store)
        self._caller: dict[str, Any] = {"user": user, "via": via}

    def _request(self, request_id: str | None) -> Request | None:
        return None if request_id is None else Request(self.user, request_id)

    def _number(self, task_id: Id) -> Steps[str]:
        return task_keys.number(self.store, task_id)

    def with_ids(self, fields: Any) -> Steps[Any]:
        """A call's unchecked arguments, with an id for each key. One with no group is of the arguments' `groupId`."""
        return task_keys.replaced(self.store, fields)

    # Adding

    def submit(
        self, plan: Plan | Fields, *, inputs: Fields | None = None, again: bool = False, request_id: str | None = None
    ) -> Steps[Group]:
        """Store a plan, whole or not at all. A named one is stored once, unless `again` asks for a new run of it."""
        plan = plan_inputs.filled(parse(Plan, plan), inputs)
        draft = yield from task_keys.draft(self.store, plan.subtasks, plan.main_task)
        warnings = yield from handler_catalog.check_tasks(self.store, plan.subtasks, plan.main_task, draft.label)
        named: dict[str, Any] = {}
        if plan.group_id:
            named = {
                "name": plan.group_id,
                "fingerprint": submission.fingerprint(plan),
                "has_handlers": any(row[task_rows.HANDLER] for row in draft.rows),
                "again": again,
                "find_alike": partial(_group_made_from, plan.group_id, draft),
            }
        reply = yield from submission.send(self.store, draft, self._request(request_id), **named)
        return submission.group_of(reply, draft, warnings)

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
        given = {"title": todo, **fields} if isinstance(todo, str) else _merged(todo, fields)
        todo = parse(Todo, (yield from self.with_ids(given)))
        draft = Draft([todo])
        if memories:
            draft.rest(0).setdefault("texts", {})["links"] = yield from self._memories.links(memories)
        yield from handler_catalog.check_tasks(self.store, [todo], None, draft.label)
        reply = yield from submission.send(
            self.store, draft, self._request(request_id), group=todo.group_id, show=True, **self._caller
        )
        return _task_in(reply)

    def add_subtasks(
        self,
        task_id: Id,
        subtasks: Sequence[Subtask | Fields],
        *,
        before: Sequence[Id] | None = None,
        token: str | None = None,
        request_id: str | None = None,
    ) -> Steps[Added]:
        """Put tasks under a stored one. That makes it a container, and ends its attempt if it has one.

        The tasks in `before` then wait for the new ones, and are tried again if they had failed.
        """
        parent = yield from self._number(task_id)
        wanted = parse(Extension, (yield from self.with_ids({"subtasks": subtasks, "before": before and [*before]})))
        draft = yield from task_keys.draft(self.store, wanted.subtasks, None, parent)
        warnings = yield from handler_catalog.check_tasks(self.store, wanted.subtasks, None, draft.label)
        held = [*dict.fromkeys(map(task_number, wanted.before or ()))] or None
        args: dict[str, Any] = {"parent": parent, "token": token or None, "before": held, **self._caller}
        first = (yield from submission.send(self.store, draft, self._request(request_id), **args))["first"]
        task_ids = decode_replies.ids(range(first, first + draft.count))
        return Added(task_ids=task_ids, keys=submission.keys_of(draft, first), warnings=warnings)

    # Reading

    def get(self, task_id: Id, *, container_result: bool = True) -> Steps[Task]:
        """A whole task. A finished container's result is the list of its children's, unless that is declined."""
        task = decode_replies.task(
            (yield from self.store.read("get", {"ids": [(yield from self._number(task_id))]}))[0]
        )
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
        found = yield from results.of(self.store, (yield from task_keys.numbers(self.store, task_ids)))
        return {f"t{number}": result for number, result in found.items()}

    def results_within(self, task_id: Id) -> Steps[builtins.list[Any]]:
        """The results of a container's children, whether or not it has completed."""
        [raw] = yield from self.store.read("results", {"ids": [(yield from self._number(task_id))]})
        children = raw.get("children", "").split() if raw else []
        found = yield from results.of(self.store, children)
        return [found.get(child) for child in children]

    def errors(self, task_ids: Sequence[Id]) -> Steps[dict[str, str]]:
        """The errors of those of the tasks that have failed, and of the failed tasks in them, by id."""
        found = yield from results.errors(self.store, (yield from task_keys.numbers(self.store, task_ids)))
        return {f"t{number}": error for number, error in found.items()}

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
        args = (yield from self._target(target)) | {"limit": paging.limit, "after": paging.cursor}
        status = decode_replies.status((yield from self.store.read("status", args)))
        if container_result and status.main_task and sum(status.counts.values()) <= _RESULTS_IN_STATUS:
            yield from self._add_container_result(status.main_task)
        return status

    def _target(self, target: str | Sequence[Id]) -> Steps[dict[str, Any]]:
        if isinstance(target, str):
            return {"group": target}
        if not 0 < len(target) <= limits.WAITED_TASKS:
            raise InvalidInputError(f"Name from 1 to {limits.WAITED_TASKS} tasks, or a group.")
        return {"ids": list(dict.fromkeys((yield from task_keys.numbers(self.store, target))))}

    def results_that_fit(self, task_ids: Sequence[str]) -> Steps[dict[str, Any]]:
        """As a claim has its dependencies' results."""
        return self._delivery().results_of([*map(task_number, task_ids)])

    def progress(self, target: str | Sequence[Id]) -> Steps[Progress]:
        """Only the outcome and counts of `status`."""
        return decode_replies.progress(
            (yield from self.store.read("status", (yield from self._target(target)) | {"brief": True}))
        )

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
        until: Until = "idle",
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Steps[Status]:
        """The status, as soon as workers can do no more or the time is up. Outlasts an outage.

        Until `done`, it also waits for agents, people and signals, and gives chosen tasks' results.
        """
        if until not in WAITED_THROUGH:
            raise InvalidInputError('until is "idle" or "done".')

        def look(is_last: bool) -> Steps[Status | NotYet]:
            progress = yield from self.progress(target)
            if on_progress:
                on_progress(progress)
            if progress.outcome in WAITED_THROUGH[until] and not is_last:
                return NotYet(progress.event, progress)
            status = yield from self.status(target)
            if until == "done" and not status.group_id:
                status.results = yield from self.results([row.id for row in status.tasks])
            return status

        return waiting.until(self.store, look, timeout, outlasts_outages=True)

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
        changes = parse(Changes, (yield from self.with_ids(_merged(changes, fields))))
        args = encode_edits.arguments(changes)
        if state:
            args["state"] = parse(StateChange, {"state": state}).state
        if memories is not None:
            args["texts"]["links"] = bool(memories) and (yield from self._memories.links(memories))
        yield from handler_catalog.check_tasks(
            self.store, [changes], None, lambda _: f"t{number}" if (number := loose_number(task_id)) else str(task_id)
        )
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
        """Stop a task, or all that is unfinished in a container but its `finished` tasks, revoking any claim."""
        return self.set_state(task_id, "cancelled")

    def skip(self, task_id: Id, reason: str | None = None, *, token: str | None = None) -> Steps[Change]:
        """End a task, or all that is unfinished in a container, with no result. What follows it goes on."""
        return self.set_state(task_id, "skipped", note=reason, token=token)

    def retry(self, task_id: Id) -> Steps[Change]:
        """Offer a failed or cancelled task again, or all such tasks in a container."""
        return self._update(task_id, {"state": "retried"}, None)

    def verify(
        self, task_id: Id, verdict: Verdict = "verified", notes: str | None = None, *, retry: bool = False
    ) -> Steps[Change]:
        """Give a verdict. With `retry`, rejected work is offered again, with the notes as feedback."""
        changes = parse(Changes, {"verificationStatus": verdict, "verificationNotes": notes})
        if retry and changes.verification_status != "failed":
            raise InvalidInputError("Only work that is rejected can be retried. Leave out retry, or reject it.")
        return self._update(task_id, encode_edits.arguments(changes) | {"retry": retry}, None)

    def _update(self, task_id: Id, args: dict[str, Any], request_id: str | None) -> Steps[Change]:
        args |= {"id": (yield from self._number(task_id)), "client": self.client and self.client.id, **self._caller}
        # A handler runs where it was named, and a check where the work was reported.
        args["checkout"] = (
            self.store.place.checkout if args.get("handler") or args.get("state") == "completed" else None
        )
        return _change_in((yield from self.store.write("update", args, self._request(request_id))))

    def reset(self, task_id: Id, *, dependents: bool = False, request_id: str | None = None) -> Steps[Affected]:
        """Start a task, and all in it, again from the first attempt; with `dependents`, all that follow it too."""
        reply = yield from self.store.write(
            "reset", {"id": (yield from self._number(task_id)), "dependents": dependents}, self._request(request_id)
        )
        return Affected.model_validate(decode_replies.affected(reply))

    def delete(self, task_id: Id, *, force: bool = False, request_id: str | None = None) -> Steps[Deletion]:
        """Delete a task. Its dependents inherit its dependencies.

        It takes `force` if it has subtasks, is unfinished and has dependents, or has a result that is still needed.
        """
        reply = yield from self.store.write(
            "delete",
            {"id": (yield from self._number(task_id)), "force": force, **self._caller},
            self._request(request_id),
        )
        return Deletion.model_validate(decode_replies.effects(reply) | decode_replies.affected(reply))

    # People, signals and schedules

    def ask(
        self,
        question: str,
        options: Sequence[str] | None = None,
        *,
        task_id: Id | None = None,
        token: str | None = None,
        request_id: str | None = None,
    ) -> Steps[Task]:
        """Make a task for a person, whose result is the answer. `task_id` can't complete until that has ended."""
        asked = parse(Question, {"question": question, "options": options and [*options], "claimToken": token})
        title = " ".join(asked.question.split())
        texts = {"title": title if len(title) <= _QUESTION_TITLE else title[: _QUESTION_TITLE - 3] + "..."}
        texts |= {"description": asked.question} if asked.question != texts["title"] else {}
        texts |= {"options": json_values.as_text(asked.options)} if asked.options else {}
        args = {"texts": texts, "token": asked.claim_token, "id": task_id and (yield from self._number(task_id))}
        return _task_in((yield from self.store.write("ask", args, self._request(request_id))))

    def answer(self, task_id: Id, answer: Any) -> Steps[Change]:
        """Answer a question, or complete a person's task."""
        task = yield from self.get(task_id, container_result=False)
        if task.assignee != "human":
            way_out = "Give it a verdict" if task.state == "verifying" else "Complete it"
            raise ConflictError(f"{task.id} is not a question or a person's task. {way_out} instead.")
        return (yield from self.complete(task.id, answer))

    def inbox(self, *, limit: int = 50) -> Steps[Inbox]:
        """What needs a person: questions and people's tasks by priority, and then verdicts."""
        found, raws = (yield from self.store.read("inbox", {"limit": parse(Paging, {"limit": limit}).limit})), []
        for number in found["ids"]:
            with suppress(NotFoundError):
                raws += yield from self.store.read("get", {"ids": [number]})
        return Inbox(tasks=[*map(decode_replies.task, raws)], count=found["count"])

    def signal(
        self, group_id: str, name: str, payload: Any = None, *, request_id: str | None = None
    ) -> Steps[Signalled]:
        """Tell a group that something has happened. It is kept for tasks that are not yet waiting for it."""
        sent = parse(Signal, {"groupId": group_id, "signal": name})
        args = {"group": sent.group_id, "name": sent.signal, "payload": json_values.encode(payload, "The payload")}
        reply = yield from self.store.write("signal", args | self._caller, self._request(request_id))
        completed = decode_replies.affected(reply["received"])["ids"] if "received" in reply else []
        return Signalled(group_id=reply["group_id"], completed=completed)

    def set_schedule(self, /, name: str, plan: Plan | Fields, **rules: Any) -> Steps[Schedules]:
        """Have a plan submitted by the clock, in place of any schedule of that name. See `ScheduleRules`."""
        return schedules.put(self.store, parse(Schedule, {"name": name, "plan": plan, **rules}))

    def schedules(self) -> Steps[Schedules]:
        return (yield from schedules.described(self.store, (yield from schedules.names(self.store))))

    def delete_schedule(self, name: str) -> Steps[None]:
        """Its runs stay."""
        yield from self.store.write("remove_schedule", {"name": name})

    def run_schedule(self, name: str) -> Steps[Group]:
        """Make a run now, besides those of its ticks."""
        return schedules.run_now(self.store, name)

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
        wanted, label = (
            parse(ClaimRequest, (yield from self.with_ids(_merged(request, fields)))),
            self._request(request_id),
        )

        def look(is_last: bool) -> Steps[builtins.list[Claim] | NotYet]:
            made, event = yield from agent_claims.claim(self._delivery(), self.user, self.client, wanted, label)
            return made if made or is_last else NotYet(event)

        # A claim whose reply was lost may have been made, so the caller must hear of a long outage.
        return (yield from waiting.until(self.store, look, wait, outlasts_outages=False))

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


def _change_in(reply: decode_replies.Raw) -> Change:
    lists = decode_replies.effects(reply) | decode_replies.cancelled(reply) | decode_replies.others_changed(reply)
    return Change.model_validate(lists | {"task": _task_in(reply)})


def _task_in(reply: decode_replies.Raw) -> Task:
    if "task" not in reply:
        raise NotFoundError("The change was made, and the task has since been deleted.")
    return decode_replies.task(reply["task"])
