"""Agents' claims, delivered with all that their holder needs."""

import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_core import from_json

from taskloom_core.claiming import client_presence
from taskloom_core.claiming.client_presence import Client
from taskloom_core.memory.operations import MemoryOperations
from taskloom_core.model.errors import ConflictError, InvalidInputError
from taskloom_core.model.inputs import ClaimRequest
from taskloom_core.model.memories import Memory
from taskloom_core.model.outputs import Claim
from taskloom_core.reading import results
from taskloom_core.store.protocol import Store
from taskloom_core.store.request_ids import Request
from taskloom_core.store.steps import Steps
from taskloom_core.store.sweeper import sweep
from taskloom_core.store.wire import decode_replies, encode_tasks

LIBRARY = "library"  # the client of a claim that no MCP client made
_A_CALL = 150  # about as many tasks as the engine gives at once


class Delivery:
    """Gathers what the claims of one call need, all of it whole."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def claims(self, held: list[dict[str, str]]) -> Steps[list[Claim]]:
        made: list[Claim] = []
        while rest := held[len(made) : len(made) + _A_CALL]:
            raws = yield from self._read([claim["id"] for claim in rest])
            for raw, claim in zip(raws, rest, strict=False):
                made.append((yield from self.claim(raw, claim["token"])))
        return made

    def claim(self, raw: decode_replies.Raw, token: str) -> Steps[Claim]:
        task = decode_replies.task_fields(raw)
        if "sources" in raw:
            try:
                stored = from_json(raw["params"]), from_json(raw["sources"])
                task["execution_config"]["params"] = yield from self._params(task["id"], *stored)
            except InvalidInputError as error:  # the claim is made, so its holder gets it, and decides
                task["earlier_errors"] = [str(error)]
        errors = [attempt["error"] for attempt in task["history"] or () if "error" in attempt]
        task["earlier_errors"] = errors + task.get("earlier_errors", []) or None
        task["dependency_results"] = (yield from self.results_of(raw["dependencies"].split())) or None
        task["memories"] = (yield from self._memories(task["linked_memories"] or ())) or None
        return Claim.model_validate(task | {"claim_token": token})

    def _read(self, numbers: list[str]) -> Steps[Any]:
        return self.store.read("get", {"ids": numbers})

    def _params(self, task_id: str, params: Any, sources: Any) -> Steps[Any]:
        return results.fill_params(self.store, task_id, params, sources)

    def results_of(self, numbers: list[str]) -> Steps[dict[str, Any]]:
        found = yield from results.of(self.store, numbers)
        return {f"t{number}": result for number, result in found.items() if result is not None}

    def _memories(self, memory_ids: Sequence[str]) -> Steps[list[Memory]]:
        return MemoryOperations(self.store).existing(memory_ids)


def gone_gateways(store: Store, client_ids: Iterable[str], asker: Client | None) -> Steps[set[str]]:
    """Those of the clients whose claims are abandoned. Any other kind keeps its claims until their leases lapse."""
    gateways = set(filter(client_presence.is_gateway, client_ids))
    return gateways - (yield from client_presence.live.steps(store, gateways, asker))


def taker(store: Store, user: str, client: Client | None, agent: str | None) -> dict[str, Any]:
    """The arguments of a claim that say who makes it."""
    return {
        "agent": agent or (client and client.agent) or user,
        "user": user,
        "client": client.id if client else LIBRARY,
        "directory": store.place.directory if not client or client.is_gateway else None,
        "secret": secrets.token_hex(16),
    }


def _claim(store: Store, args: dict[str, Any], request: Request | None) -> Steps[Any]:
    reply = yield from store.write("claim", args, request)
    if reply.get("overdue"):
        yield from sweep.steps(store)
        reply = yield from store.write("claim", args | {"swept": True}, request)
    return reply


def claim(
    delivery: Delivery, user: str, client: Client | None, wanted: ClaimRequest, request: Request | None
) -> Steps[tuple[list[Claim], str]]:
    """The claims made. With none, also the latest event, after which it is worth asking again."""
    store = delivery.store
    args = taker(store, user, client, wanted.agent) | {
        "lease": encode_tasks.milliseconds(wanted.lease_seconds),
        "limit": wanted.limit,
        "group": wanted.group_id,
        "id": wanted.todo_id and wanted.todo_id[1:],
        "tools": None if wanted.tools is None else dict.fromkeys(wanted.tools, True),
    }
    try:
        reply = yield from _claim(store, args, request)
    except ConflictError:
        held = (yield from store.read("held", {"id": args["id"]}))["claims"] if args["id"] else ()
        if not (gone := (yield from gone_gateways(store, (holder for *_, holder in held), client))):
            raise
        reply = yield from _claim(store, args | {"take_over": gone.pop()}, request)
    if "task" in reply:
        return [(yield from delivery.claim(reply["task"], reply["claims"][0]["token"]))], ""
    return (yield from delivery.claims(list(reply["claims"]))), reply.get("event", "")
