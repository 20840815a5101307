"""Sends a draft to the engine: in one call if it is small, else staged unseen and then committed."""

import hashlib
import json
import secrets
from typing import Any

from orchestrator import fields, limits
from orchestrator.engine import Engine
from orchestrator.errors import InvalidInputError
from orchestrator.inputs import Plan
from orchestrator.plans import Batch
from orchestrator.requests import Request, digest

_BYTES_A_CALL = 300_000


def fingerprint(plan: Plan) -> str:
    """Stored with a named group, so it must stay the same for the same plan from one release to the next."""
    document = plan.model_dump(mode="json", exclude_defaults=True)
    for config in (subtask.get("executionConfig", {}) for subtask in document["subtasks"]):
        if config.get("maxAttempts") == limits.DEFAULT_ATTEMPTS:
            del config["maxAttempts"]
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:32]


def send(engine: Engine, draft: Batch, request: Request | None, **args: Any) -> dict[str, Any]:
    chunks, checked, size = [], [], 0
    for number, chunk in enumerate(draft.chunks(), 1):
        chunks.append(fields.as_text(chunk))
        size += len(chunks[-1])
        if size > limits.PLAN_BYTES:
            raise InvalidInputError(f"The plan is over {limits.PLAN_BYTES:,} bytes. Split it into several.")
        if "outside" in chunk:
            checked.append(number)
    args |= {"count": draft.count, "levels": draft.levels, "chunks": len(chunks), "checked": checked}
    args |= {"checkout": engine.place.checkout, "content": request and digest(chunks)}
    if size <= _BYTES_A_CALL:
        args["inline"] = chunks
    else:
        args["stage"] = _stage(engine, chunks)
    reply: dict[str, Any] = engine.write("add", args, request)
    return reply


def _stage(engine: Engine, chunks: list[str]) -> str:
    stage, start, size = secrets.token_hex(12), 0, 0
    for end, chunk in enumerate(chunks, 1):
        size += len(chunk)
        if size >= _BYTES_A_CALL or end == len(chunks):
            engine.write("stage", {"stage": stage, "offset": start, "inline": chunks[start:end]})
            start, size = end, 0
    return stage
