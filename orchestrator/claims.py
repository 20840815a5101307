"""Agents' claims, delivered with all that their holder needs."""

import secrets
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import from_json

from orchestrator import clients, fields, results, views
from orchestrator.clients import Client
from orchestrator.engine import Engine
from orchestrator.errors import ConflictError, InvalidInputError
from orchestrator.inputs import ClaimRequest
from orchestrator.memory.store import Memories
from orchestrator.models import Claim
from orchestrator.requests import Request
from orchestrator.sweeper import sweep

LIBRARY = "library"  # the client of a claim that no MCP client made


def _deliver(engine: Engine, raw: views.Raw, token: str) -> Claim:
    task = views.task_fields(raw)
    if "sources" in raw:
        config = task["execution_config"]
        try:
            stored = from_json(raw["params"]), from_json(raw["sources"])
            config["params"] = results.fill_params(engine, task["id"], *stored)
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


def deliver_all(engine: Engine, held: list[dict[str, str]]) -> Iterator[Claim]:
    while held:
        raws = engine.read("get", {"ids": [claim["id"] for claim in held]})
        for raw, claim in zip(raws, held, strict=False):
            yield _deliver(engine, raw, claim["token"])
        held = held[len(raws) :]


def gone_gateways(engine: Engine, client_ids: Iterable[str], asker: Client | None) -> set[str]:
    """Those of the clients whose claims are abandoned. Any other kind keeps its claims until their leases lapse."""
    gateways = set(filter(clients.is_gateway, client_ids))
    return gateways - clients.live(engine, gateways, asker)


def taker(engine: Engine, user: str, client: Client | None, agent: str | None) -> dict[str, Any]:
    """The arguments of a claim that say who makes it."""
    return {
        "agent": agent or (client and client.agent) or user,
        "user": user,
        "client": client.id if client else LIBRARY,
        "directory": engine.place.directory if not client or client.is_gateway else None,
        "secret": secrets.token_hex(16),
    }


def _claim(engine: Engine, args: dict[str, Any], request: Request | None) -> Any:
    reply = engine.write("claim", args, request)
    if reply.get("overdue"):
        sweep(engine)
        reply = engine.write("claim", args | {"swept": True}, request)
    return reply


def claim(
    engine: Engine, user: str, client: Client | None, wanted: ClaimRequest, request: Request | None
) -> tuple[list[Claim], str]:
    """The claims made. With none, also the latest event, after which it is worth asking again."""
    args = taker(engine, user, client, wanted.agent) | {
        "lease": fields.milliseconds(wanted.lease_seconds),
        "limit": wanted.limit,
        "group": wanted.group_id,
        "id": wanted.todo_id and wanted.todo_id[1:],
        "tools": None if wanted.tools is None else dict.fromkeys(wanted.tools, True),
    }
    try:
        reply = _claim(engine, args, request)
    except ConflictError:
        held = engine.read("held", {"id": args["id"]})["claims"] if args["id"] else ()
        if not (gone := gone_gateways(engine, (holder for *_, holder in held), client)):
            raise
        reply = _claim(engine, args | {"take_over": gone.pop()}, request)
    if "task" in reply:
        return [_deliver(engine, reply["task"], reply["claims"][0]["token"])], ""
    return list(deliver_all(engine, list(reply["claims"]))), reply.get("event", "")
