"""Agents' claims, delivered with all that their holder needs."""

import secrets
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from orchestrator import fields, results, views
from orchestrator.engine import Engine
from orchestrator.errors import InvalidInputError
from orchestrator.inputs import ClaimRequest
from orchestrator.memory.store import Memories
from orchestrator.models import Briefing, Claim
from orchestrator.sweeper import sweep

_BRIEFING_ROWS = 5


def _deliver(engine: Engine, raw: views.Raw, token: str) -> Claim:
    task = views.task_fields(raw)
    if "sources" in raw:
        config = task["execution_config"]
        try:
            config["params"] = results.fill_params(engine, task["id"], config["params"], from_json(raw["sources"]))
        except InvalidInputError as error:  # the claim is made, so its holder gets it, and decides
            task["earlier_errors"] = [str(error)]
    errors = [attempt["error"] for attempt in task["history"] or () if "error" in attempt]
    inputs = results.of(engine, raw["dependencies"].split())
    task["earlier_errors"] = errors + task.get("earlier_errors", []) or None
    task["dependency_results"] = {
        f"t{number}": result for number, result in inputs.items() if result is not None
    } or None
    task["memories"] = Memories(engine).existing(task["linked_memories"] or ()) or None
    return Claim.model_validate(task | {"claim_token": token})


def _deliver_all(engine: Engine, held: list[dict[str, str]]) -> Iterator[Claim]:
    while held:
        raws = engine.read("get", {"ids": [claim["id"] for claim in held]})
        for raw, claim in zip(raws, held, strict=False):
            yield _deliver(engine, raw, claim["token"])
        held = held[len(raws) :]


def claim(engine: Engine, user: str, request: ClaimRequest, request_id: str | None) -> tuple[list[Claim], str]:
    """The claims made. With none, also the latest event, after which it is worth asking again."""
    args: dict[str, Any] = {
        "agent": request.agent or user,
        "user": user,
        "secret": secrets.token_hex(16),
        "lease": fields.milliseconds(request.lease_seconds),
        "limit": request.limit,
        "group": request.group_id,
        "id": request.todo_id and request.todo_id[1:],
        "tools": None if request.tools is None else dict.fromkeys(request.tools, True),
    }
    reply = engine.write("claim", args, request_id)
    if reply.get("overdue"):
        sweep(engine)
        reply = engine.write("claim", args | {"swept": True}, request_id)
    if "task" in reply:
        return [_deliver(engine, reply["task"], reply["claims"][0]["token"])], ""
    return list(_deliver_all(engine, list(reply["claims"]))), reply.get("event", "")


def briefing(engine: Engine, user: str, agent: str) -> Briefing:
    holder, few = {"user": user, "agent": agent}, {"limit": _BRIEFING_ROWS, "cards": True}
    found = engine.read_together(
        held=("held", holder),
        counts=("counts", {}),
        recent=("recent", few),
        ready=("ready", few),
        stuck=("list", few | {"lanes": ["failed"], "descending": True}),
        awaiting_verdict=("list", few | {"states": ["verifying"]}),
    )
    held = list((page := found["held"])["claims"])
    while after := page.get("after"):
        held += (page := engine.read("held", holder | {"after": after}))["claims"]
    rows = {name: views.rows(found[name]["rows"]) for name in ("ready", "stuck", "awaiting_verdict")}
    claims = list(_deliver_all(engine, held))
    return Briefing.model_validate(
        {"claims": claims, "counts": found["counts"], "recent": views.rows(found["recent"]), **rows}
    )
