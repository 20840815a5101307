"""Where an agent left off: its own claims, and those that gone clients left behind."""

from contextlib import suppress
from typing import NamedTuple

from taskloom_core.claiming import agent_claims
from taskloom_core.claiming.agent_claims import LIBRARY, Delivery
from taskloom_core.claiming.client_presence import Client
from taskloom_core.model.errors import ConflictError, NotFoundError
from taskloom_core.model.outputs import Briefing
from taskloom_core.reading import listing
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps
from taskloom_core.store.wire import decode_replies

_ROWS = 5
_ABANDONED_ROWS = 50


class _Held(NamedTuple):
    id: str
    token: str
    user: str
    agent: str
    client: str  # empty for a claim of format 1


def _every_claim(store: Store, page: decode_replies.Raw) -> Steps[list[_Held]]:
    held = list[_Held]()
    while True:
        held += map(_Held._make, page["claims"])
        if not (after := page.get("after")):
            return held
        page = yield from store.read("held", {"after": after})


def _is_own(claim: _Held, user: str, client: Client | None, agent: str | None) -> bool:
    if claim.user != user:
        return False
    if client and client.is_gateway and claim.client == client.id:
        return True
    if client and claim.client == LIBRARY:  # a program claimed it on behalf of this name
        return claim.agent == agent
    return claim.client in ("", client.id if client else LIBRARY) and claim.agent == (agent or user)


def _to_take_over(abandoned: list[_Held], user: str, client: Client | None, agent: str | None) -> list[_Held]:
    """Those that are most likely this agent's own, from before it was restarted."""
    if client and client.inside_task:
        return []
    same_user = [claim for claim in abandoned if claim.user == user]
    if named := [claim for claim in same_user if claim.agent == agent]:
        return named
    return same_user if client and client.is_gateway and len({claim.client for claim in same_user}) == 1 else []


def briefing(
    delivery: Delivery, user: str, client: Client | None, agent: str | None, *, with_claims: bool, notice: str | None
) -> Steps[Briefing]:
    store = delivery.store
    few = {"limit": _ROWS, "cards": True}
    found = yield from store.read_together(
        held=("held", {}),
        counts=("counts", {}),
        recent=("recent", few),
        ready=("ready", few),
        stuck=("list", few | {"lanes": ["failed"], "descending": True}),
        awaiting_verdict=("list", few | {"states": ["verifying"]}),
    )
    held = yield from _every_claim(store, found["held"])
    own = [{"id": claim.id, "token": claim.token} for claim in held if _is_own(claim, user, client, agent)]
    gone = yield from agent_claims.gone_gateways(store, (claim.client for claim in held), client)
    abandoned = {claim.id: claim for claim in held if claim.client in gone}
    for claim in _to_take_over([*abandoned.values()], user, client, agent) if with_claims else ():
        del abandoned[claim.id]
        with suppress(ConflictError, NotFoundError):  # someone else came first
            args = agent_claims.taker(store, user, client, agent) | {"id": claim.id, "take_over": claim.client}
            own += (yield from store.write("claim", args | {"swept": True}))["claims"]
    left = (yield from listing.rows_of(store, list(abandoned)[:_ABANDONED_ROWS])) if abandoned else None
    return Briefing.model_validate(
        {
            "workspace": store.workspace,
            "notice": notice,
            "claims": (yield from delivery.claims(own)) if with_claims else [],
            "abandoned": left or None,
            "counts": found["counts"],
            "recent": decode_replies.rows(found["recent"]),
            **{name: decode_replies.rows(found[name]["rows"]) for name in ("ready", "stuck", "awaiting_verdict")},
        }
    )
