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

_BYTES_A_CALL = 300_000


def fingerprint(plan: Plan) -> str:
    canonical = json.dumps(plan.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]


def send(engine: Engine, draft: Batch, request_id: str | None, **args: Any) -> dict[str, Any]:
    chunks, checked, size = [], [], 0
    for number, chunk in enumerate(draft.chunks(), 1):
        chunks.append(fields.as_text(chunk))
        size += len(chunks[-1])
        if size > limits.PLAN_BYTES:
            raise InvalidInputError(f"The plan is over {limits.PLAN_BYTES:,} bytes. Split it into several.")
        if "outside" in chunk:
            checked.append(number)
    args |= {"count": draft.count, "levels": draft.levels, "chunks": len(chunks), "checked": checked}
    if size <= _BYTES_A_CALL:
        args["inline"] = chunks
    else:
        args["stage"] = _stage(engine, chunks)
    reply: dict[str, Any] = engine.write("add", args, request_id)
    return reply


def _stage(engine: Engine, chunks: list[str]) -> str:
    stage, start, size = secrets.token_hex(12), 0, 0
    for end, chunk in enumerate(chunks, 1):
        size += len(chunk)
        if size >= _BYTES_A_CALL or end == len(chunks):
            engine.write("stage", {"stage": stage, "offset": start, "inline": chunks[start:end]})
            start, size = end, 0
    return stage
