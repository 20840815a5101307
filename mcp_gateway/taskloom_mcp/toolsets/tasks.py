"""The `tasks` toolset: todos, plans, claims and verdicts."""

from typing import Annotated

from pydantic import Field

from taskloom_core import InvalidInputError, NotFoundError
from taskloom_core.model import limits
from taskloom_core.model.inputs import (
    Changes,
    ClaimRequest,
    Extension,
    Filter,
    Input,
    Name,
    Note,
    Paging,
    Plan,
    Question,
    StateChange,
    TaskId,
    Todo,
    Verdict,
)
from taskloom_core.model.outputs import Added, Handler, Progress, Task
from taskloom_core.model.parsing import nearest
from taskloom_core.reading import listing
from taskloom_core.store.waiting import WAITED_THROUGH, Until
from taskloom_mcp.events.waits import Target
from taskloom_mcp.tools import replies
from taskloom_mcp.tools.arguments import keep_stored_for_fillers
from taskloom_mcp.tools.cancellation import Handover
from taskloom_mcp.tools.toolset import Call, Reply, Toolset

tasks = Toolset(
    "tasks",
    """Taskloom keeps tasks in a graph that agents, workers and people share. Plan with createTaskGroup: a task \
becomes ready when its dependencies complete, and the main task completes with its subtasks.
A task with executionConfig.handler is run by workers, with retries: see listHandlers, then waitForTasks. In its \
params, {"fromTask": key, "path": "files.0"} is replaced by that part of another task's result; a task outside the \
plan must also be in dependencies. {"literal": value} is plain data.
Any other task is yours: claimTasks, do the work, then updateExecutionStatus with the claimToken and completed \
(with a result) or failed (with an error). Use addSubtasks if it proves too big.
A task with a verificationMethod holds back what follows until updateVerificationStatus gives a verdict. With \
a check, that handler must pass first, or the task comes back with feedback.
allowFailure lets what follows go on. runWhen finished is for cleanup, and failed for rollback. State skipped gets \
past a task. assignee (human, or an agent), verifier human and waitFor wait for others; askHuman asks a person. \
GROUP/KEY works as an id.
In a new conversation, or after losing context, call resumeWork. Errors say what to do next.""",
    takes_keys=True,
)

_MOST_IDS = 2_000
_HANDLERS_IN_PROMPT = 50

# A wait past the gateway's limit is shortened rather than refused.
Wait = Annotated[float, Field(ge=0)]


class OneTask(Input):
    todo_id: TaskId


class GetArguments(Input):
    id: TaskId
    field: str | None = Field(None, description="Read one field that was cut, in parts")
    offset: int = Field(0, ge=0)


class UpdateArguments(Changes):
    id: TaskId


class DeleteArguments(Input):
    id: TaskId
    force: bool = False


class MethodArguments(OneTask):
    method: Note
    notes: Note | None = None


class VerdictArguments(OneTask):
    status: Verdict
    notes: Note | None = None
    retry: bool = Field(False, description="Offer failed work again")


class GroupPage(Paging):
    group_id: Name | None = None


class StatusArguments(Paging):
    group_id: Name


class StateArguments(StateChange, OneTask):
    pass


class ResetArguments(OneTask):
    reset_dependents: bool = False


class ClaimArguments(ClaimRequest):
    wait_seconds: Wait = 0


class WaitArguments(Input):
    group_id: Name | None = None
    todo_ids: Annotated[list[TaskId], Field(max_length=limits.WAITED_TASKS)] | None = None
    timeout_seconds: Wait | None = None
    until: Until = Field("idle", description="done also waits for agents and people")


class SubtaskArguments(Extension, OneTask):
    claim_token: Name | None = None


class HandlerArguments(Paging):
    limit: int = Field(limits.PAGE, ge=1, le=limits.PAGE)
    handler: Name | None = Field(None, description="Read one that was cut, in parts")
    offset: int = Field(0, ge=0)


class ResumeArguments(Input):
    agent: Name | None = None


def _with_warning(call: Call, task: Task) -> Reply:
    reply: Reply = {"task": task.dump()}
    handler = task.execution_config and task.execution_config.handler
    if handler and task.state in ("pending", "ready", "scheduled") and (why := call.tasks.why_unserved(handler)):
        reply["warnings"] = [why]
    return reply


def _first_ids(added: Added, main_id: str | None = None) -> Reply:
    ids = added.task_ids
    reply = added.model_copy(update={"task_ids": ids[:_MOST_IDS]}).dump()
    if added.keys and replies.size(added.keys) > replies.PART_BYTES // 2:
        del reply["keys"]
        reply["warnings"] = [*reply.get("warnings", ()), "There are too many keys to list. Use GROUP/KEY as an id."]
    if len(ids) > _MOST_IDS:
        reply |= {"taskCount": len(ids), "more": f"Ids are consecutive, up to {ids[-1]}."}
        if main_id:
            reply["nextCursor"] = listing.cursor_after(main_id, ids[_MOST_IDS - 1])
            reply["more"] += " Pass nextCursor to listTodos or getTaskGroupStatus for the rest."
    return reply


def _status(call: Call, target: Target, limit: int = 50, cursor: str | None = None) -> Reply:
    def page(rows: int) -> Reply:
        status = call.tasks.status(target, limit=rows, cursor=cursor).dump()
        if "mainTask" in status:  # a long one must not crowd out the rows
            status["mainTask"] = replies.fit(status["mainTask"], replies.PART_BYTES)[0]
        return status

    return replies.paged(limit, page)


def _list(call: Call, wanted: Filter) -> Reply:
    return replies.paged(wanted.limit, lambda rows: call.tasks.list(wanted.model_copy(update={"limit": rows})).dump())


@tasks.tool("createTodo", "writes")
def create_todo(call: Call, args: Todo) -> Reply:
    """Create one task. For several related ones, use createTaskGroup."""
    return _with_warning(call, call.tasks.add(args))


@tasks.tool("listTodos", "reads")
def list_todos(call: Call, args: Filter) -> Reply:
    """List tasks as short rows."""
    return _list(call, args)


@tasks.tool("getTodo", "reads")
def get_todo(call: Call, args: GetArguments) -> Reply:
    """Get a whole task: its state, blockers, result, attempts and notes."""
    if not args.field:
        return one_task(call, args.id)
    found = call.tasks.get(args.id, container_result=False)
    if args.field == "result" and found.has_container_result:
        return replies.part_of_json(call.tasks.result_part(found.id, args.offset, replies.PART_BYTES))
    if args.field not in (task := found.dump()):
        names = [*task, *["result"] * found.has_container_result]
        raise InvalidInputError(f"{args.id} has no such field. It has: {', '.join(names)}.")
    return replies.part(task[args.field], args.offset)


@tasks.tool("updateTodo", "destroys", updating=lambda _: True)
def update_todo(call: Call, args: UpdateArguments) -> Reply:
    """Edit a task. Omitted fields stay; a list or executionConfig replaces the old one. clear empties fields."""
    warnings = []
    if call.over_mcp and args.execution_config:
        stored = call.tasks.get(args.id, container_result=False).execution_config
        warnings = keep_stored_for_fillers(args.execution_config, stored, call.given)
    reply = _with_warning(call, call.tasks.update(args.id, args).task)
    return reply | {"warnings": [*warnings, *reply.get("warnings", ())]} if warnings else reply


@tasks.tool("deleteTodo", "destroys", idempotent=True)
def delete_todo(call: Call, args: DeleteArguments) -> Reply:
    """Delete a task for good. Its dependents inherit its dependencies. force is needed if it has subtasks, or
    others still need it or its result."""
    return call.tasks.delete(args.id, force=args.force).dump_as("deleted")


@tasks.tool("setVerificationMethod", "destroys", idempotent=True)
def set_verification_method(call: Call, args: MethodArguments) -> Reply:
    """Say how a task's work must be checked. Once done, it then awaits a verdict."""
    change = call.tasks.update(args.todo_id, verificationMethod=args.method, verificationNotes=args.notes)
    return {"task": change.task.dump()}


@tasks.tool("updateVerificationStatus", "destroys", idempotent=True)
def update_verification_status(call: Call, args: VerdictArguments) -> Reply:
    """Give the verdict on finished work: verified completes the task, and failed fails it with the notes."""
    return call.tasks.verify(args.todo_id, args.status, args.notes, retry=args.retry).dump()


@tasks.tool("getTodosNeedingVerification", "reads")
def get_todos_needing_verification(call: Call, args: GroupPage) -> Reply:
    """List finished tasks that await a verdict."""
    return _list(call, Filter.model_validate({**dict(args), "state": "verifying"}))


@tasks.tool("createTaskGroup", "writes")
def create_task_group(call: Call, args: Plan) -> Reply:
    """Store a plan: a main task and a graph of subtasks. dependencies [0] means the first subtask. Workers start
    subtasks that name a handler; claimTasks gives out the rest."""
    group = call.tasks.submit(args)
    return {"groupId": group.group_id, "mainTaskId": group.main_task_id} | _first_ids(group, group.main_task_id)


@tasks.tool("getExecutableTasks", "reads")
def get_executable_tasks(call: Call, args: GroupPage) -> Reply:
    """List tasks that can start now, by priority. It reserves nothing: claimTasks does."""
    return replies.paged(
        args.limit, lambda rows: call.tasks.ready(args.group_id, limit=rows, cursor=args.cursor).dump()
    )


@tasks.tool("updateExecutionStatus", "destroys")
def update_execution_status(call: Call, args: StateArguments) -> Reply:
    """Start, complete, fail, cancel or skip a task. pending retries a failed task or gives back a running one.
    A claimed task needs its claimToken; running with that renews the claim."""
    return call.tasks.set_state(
        args.todo_id, args.state, token=args.claim_token, result=args.result, error=args.error, note=args.note
    ).dump()


@tasks.tool("getTaskGroupStatus", "reads")
def get_task_group_status(call: Call, args: StatusArguments) -> Reply:
    """A group's outcome, counts and tasks, and the reason if it is not moving."""
    return _status(call, args.group_id, args.limit, args.cursor)


@tasks.tool("resetTaskExecution", "destroys")
def reset_task_execution(call: Call, args: ResetArguments) -> Reply:
    """Start a task and its subtasks again from the first attempt, dropping results and claims. resetDependents also
    resets all that follow it."""
    return call.tasks.reset(args.todo_id, dependents=args.reset_dependents).dump_as("reset")


@tasks.tool("claimTasks", "writes")
async def claim_tasks(call: Call, args: ClaimArguments) -> Reply:
    """Take ready tasks that name no handler, so that no other agent gets them. Each comes with a claimToken and its
    dependencies' results. If there is none, it can wait for up to {max_wait} s."""
    async with Handover(call.tasks, call.threads, call.cancel_notice) as handover:
        claims = await call.threads.run(handover.claim, args)
        if not claims and (seconds := min(args.wait_seconds, call.max_wait)):
            agent = args.agent or (call.tasks.client and call.tasks.client.agent) or call.tasks.user
            async with call.waiting():
                claims = await call.workspace.waits.claim(handover.claim, args, agent, seconds)
    reply: Reply = {"tasks": [claim.dump() for claim in claims]}
    if not claims and (group_id := args.group_id):
        reply["outcome"] = (await call.threads.look(lambda: call.tasks.progress(group_id))).outcome
    return reply


@tasks.tool("waitForTasks", "reads")
async def wait_for_tasks(call: Call, args: WaitArguments) -> Reply:
    """Wait up to {max_wait} s for a group or some tasks, and get their status. Call again while the outcome is
    running."""
    if not (args.group_id or args.todo_ids):
        raise InvalidInputError("Give either groupId or todoIds.")
    target: Target = tuple(args.todo_ids or ()) or args.group_id or ""

    def look() -> Reply:
        status = _status(call, target)
        if isinstance(target, tuple) and (results := call.tasks.results_that_fit(target)):
            status["results"] = results
        return status

    status, reported = await call.threads.run(look), -1
    if status["outcome"] not in WAITED_THROUGH[args.until]:
        return status

    async def report(progress: Progress) -> None:
        nonlocal reported
        done, total = progress.counts.get("completed", 0), sum(progress.counts.values())
        if done > reported:  # the protocol has progress only rise
            reported = done
            await call.report(done, total, f"{done} of {total} completed")

    seconds = call.max_wait if args.timeout_seconds is None else min(args.timeout_seconds, call.max_wait)
    async with call.waiting():
        await call.workspace.waits.until_settled(call.tasks, target, seconds, report, args.until)
    return await call.threads.look(look)


@tasks.tool("addSubtasks", "writes")
def add_subtasks(call: Call, args: SubtaskArguments) -> Reply:
    """Split a task, or extend a group through its main task. The task then completes when its subtasks do."""
    return _first_ids(call.tasks.add_subtasks(args.todo_id, args.subtasks, before=args.before, token=args.claim_token))


@tasks.tool("askHuman", "writes")
def ask_human(call: Call, args: Question) -> Reply:
    """Ask a person. The answer is the result of the task that this makes: waitForTasks for it, until done."""
    return {"task": call.tasks.ask(args.question, args.options, task_id=args.todo_id, token=args.claim_token).dump()}


def _handler_row(handler: Handler) -> Reply:
    if replies.size(row := handler.dump()) <= replies.PART_BYTES:
        return row
    brief = handler.model_copy(update={"description": None, "parameters": None})
    return brief.dump() | {"cut": f"read it with listHandlers handler={handler.name}"}


@tasks.tool("listHandlers", "reads")
def list_handlers(call: Call, args: HandlerArguments) -> Reply:
    """List what workers can run, with each handler's parameters and live workers."""
    handlers = call.tasks.handlers()
    if not args.handler:
        return replies.sliced("handlers", handlers, args, _handler_row)
    by_name = {handler.name: handler for handler in handlers}
    if args.handler not in by_name:
        raise NotFoundError(f'There is no handler "{args.handler}". {nearest(args.handler, list(by_name))}')
    return replies.part(by_name[args.handler].dump(), args.offset)


@tasks.tool("resumeWork", "writes", reading=lambda _: True, idempotent=True)
def resume_work(call: Call, args: ResumeArguments) -> Reply:
    """Get your claims back, with what changed lately and what is ready, stuck or awaiting a verdict. To take over one
    that is listed as abandoned, pass its id to claimTasks."""
    return call.tasks.resume(args.agent, with_claims=call.identity.role != "read").dump()


@tasks.resource("todo://list", "Open tasks")
def open_tasks(call: Call) -> Reply:
    """The tasks that are not completed."""
    return _list(call, Filter.model_validate({"completed": False, "limit": 200}))


@tasks.resource("todo://item/{id}", "A task")
def one_task(call: Call, task_id: str) -> Reply:
    """A whole task, by its id."""
    return {"task": call.tasks.get(task_id).dump()}


@tasks.resource("todo://group/{id}", "A group")
def one_group(call: Call, group_id: str) -> Reply:
    """A group's status, by its groupId."""
    return _status(call, group_id)


@tasks.prompt("plan_goal", goal="What should be achieved")
def plan_goal(call: Call, goal: str) -> str:
    """Plan a goal as a graph of tasks."""
    if replies.size(goal) > replies.PART_BYTES:
        raise InvalidInputError(
            f"The goal is over {replies.PART_BYTES:,} bytes. Put its details in a file, and name that."
        )
    names = [handler.name for handler in call.tasks.handlers() if handler.live_workers]
    handlers = ", ".join(names[:_HANDLERS_IN_PROMPT]) or "none at present"
    if len(names) > _HANDLERS_IN_PROMPT:
        handlers += f" and {len(names) - _HANDLERS_IN_PROMPT:,} more"
    return f"""Plan this goal with one createTaskGroup call.

Goal: {goal}

Give each subtask a key, and a description that another agent could work from alone. Name only the dependencies \
that are real, so that the rest can run side by side. Add a verificationMethod where work must be checked. Where a \
handler can do a step, name it in executionConfig (listHandlers has their parameters). Handlers: {handlers}."""


@tasks.prompt("work_through_group", groupId="The group to work on")
def work_through_group(call: Call, group_id: str) -> str:
    """Work through a group until it is finished or needs a person."""
    status = call.tasks.status(group_id, limit=1, container_result=False)
    return f"""Work through the group {status.group_id}, whose outcome is now "{status.outcome}". {status.reason or ""}

1. Call claimTasks with this groupId.
2. Do the task. Then updateExecutionStatus with its claimToken: completed with a result, or failed with an error.
3. When there is nothing to claim, call waitForTasks, and act on the reason that it gives.

Repeat until the outcome is completed, or only a person can move the group."""
