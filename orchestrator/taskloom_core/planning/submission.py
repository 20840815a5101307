"""Sends a draft to the engine: in one call if it is small, else staged unseen and then committed."""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import redis

from taskloom_core.model import limits
from taskloom_core.model.errors import ConflictError, InvalidInputError
from taskloom_core.model.inputs import Plan
from taskloom_core.model.outputs import Group
from taskloom_core.planning.drafts import Batch, Draft
from taskloom_core.store.engine import Runnable
from taskloom_core.store.protocol import Store
from taskloom_core.store.request_ids import Request, digest
from taskloom_core.store.steps import AskRedis, Steps
from taskloom_core.store.wire import decode_replies, encode_tasks

_BYTES_A_CALL = 300_000


def fingerprint(plan: Plan) -> str:
    """Stored with a named group, so it must stay the same for the same plan from one release to the next."""
    document = plan.model_dump(mode="json", exclude_defaults=True)
    for config in (subtask.get("executionConfig", {}) for subtask in document["subtasks"]):
        if config.get("maxAttempts") == limits.DEFAULT_ATTEMPTS:
            del config["maxAttempts"]
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:32]


def keys_of(draft: Draft, first_subtask: int) -> dict[str, str] | None:
    return {key: f"t{first_subtask + position}" for key, position in draft.keys.items()} or None


def group_of(reply: dict[str, Any], draft: Draft, warnings: list[str] | None = None) -> Group:
    first = reply["first"]
    return Group(
        group_id=reply.get("group_id", ""),
        main_task_id=f"t{first}",
        task_ids=decode_replies.ids(range(first + 1, first + draft.count)),
        keys=keys_of(draft, first + 1),
        created="repeated" not in reply,
        warnings=warnings,
    )


def _encode(chunks: Iterable[dict[str, Any]], args: dict[str, Any]) -> Iterator[str]:
    """The chunks as text. As they go by, `args` gains what the engine must know of them."""
    args["checked"] = []
    for number, chunk in enumerate(chunks, 1):
        args["chunks"] = number
        if "outside" in chunk:
            args["checked"].append(number)
        yield encode_tasks.as_text(chunk)


def send(
    store: Store,
    draft: Batch,
    request: Request | None,
    find_alike: Callable[[], Steps[str | None]] | None = None,
    **args: Any,
) -> Steps[dict[str, Any]]:
    """If the group's name is taken, `find_alike` says which main task, if any, was made from the same plan."""
    chunks, size = [], 0
    for chunk in _encode(draft.chunks(), args):
        chunks.append(chunk)
        size += len(chunk)
        if size > limits.PLAN_BYTES:
            raise InvalidInputError(f"The plan is over {limits.PLAN_BYTES:,} bytes. Split it into several.")
    args |= {"count": draft.count, "levels": draft.levels, "needs_fates": draft.needs_fates or None}
    args |= {"checkout": store.place.checkout, "content": request and digest(chunks)}
    if size <= _BYTES_A_CALL:
        args["inline"] = chunks
    else:
        args["stage"] = yield from _stage(store, chunks)
    try:
        reply: dict[str, Any] = yield from store.write("add", args, request)
    except ConflictError:
        if not (alike := find_alike and (yield from find_alike())):
            raise
        reply = yield from store.write("add", args | {"alike": alike}, request)
    return reply


@Runnable
def stream(store: Store, /, chunks: Iterable[dict[str, Any]], **args: Any) -> Steps[None]:
    """Store any number of tasks, whole or not at all, with only a few of them in memory at a time."""
    args["stage"] = yield from _stage(store, _encode(chunks, args))
    yield from store.write("add", args | {"checkout": store.place.checkout})


def _stage(store: Store, chunks: Iterable[str]) -> Steps[str]:
    stage, offset, size, batch = secrets.token_hex(12), 0, 0, []
    try:
        for chunk in chunks:
            batch.append(chunk)
            size += len(chunk)
            if size >= _BYTES_A_CALL:
                yield from store.write("stage", {"stage": stage, "offset": offset, "inline": batch})
                offset, size, batch = offset + len(batch), 0, []
        if batch:
            yield from store.write("stage", {"stage": stage, "offset": offset, "inline": batch})
    except GeneratorExit:  # no driver is left to make a call
        raise
    except BaseException:
        # It would expire, but until then it takes the room that another try needs.
        with suppress(redis.RedisError):
            yield AskRedis(lambda client: client.unlink(f"{store.prefix}stage:{stage}"))
        raise
    return stage
