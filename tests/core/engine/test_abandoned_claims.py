"""One user's clients keep their own claims, and take up those of clients that have gone."""

import pytest

from taskloom import ConflictError, Orchestrator, StaleClaimError
from taskloom_core.claiming.client_presence import Client, Presence


@pytest.fixture
def gateway(tasks):
    """Starts a stdio gateway's client, which ends with `leave`."""
    started = []

    def start(user="ada", inside_task=False):
        client = Orchestrator(tasks.engine, user, Client.of_gateway(user, inside_task=inside_task))
        presence = Presence(tasks.engine, client.client).__enter__()
        client.leave = presence.__exit__
        started.append(client)
        return client

    for number in range(4):
        tasks.add(f"task {number}")
    yield start
    for client in started:
        client.leave()


def held(briefing):
    return [claim.id for claim in briefing.claims], [row.id for row in briefing.abandoned or ()]


def test_a_client_resumes_its_own_claims_under_any_name_and_no_live_clients(tasks, gateway):
    first, second = gateway(), gateway()
    [plain], [named] = first.claim(), first.claim(agent="writer")
    assert plain.execution_status.claimed_by != second.claim()[0].execution_status.claimed_by
    assert [claim.claim_token for claim in first.resume().claims] == [plain.claim_token, named.claim_token]
    assert held(second.resume("writer")) == (["t3"], [])
    assert held(tasks.resume("writer")) == ([], [])
    with pytest.raises(ConflictError, match="already running"):
        second.claim(todoId="t1")


def test_the_one_gone_clients_claims_are_taken_over_with_new_tokens_at_no_cost(gateway, endings):
    first = gateway()
    [old] = first.claim(leaseSeconds=600)
    first.leave()
    assert held(gateway(inside_task=True).resume()) == held(gateway("grace").resume()) == ([], ["t1"])
    [new] = (second := gateway()).resume().claims
    status = new.execution_status
    assert (status.attempts, (status.lease_expires_at - status.started_at).total_seconds()) == (1, 600)
    with pytest.raises(StaleClaimError):
        second.complete("t1", token=old.claim_token)
    second.complete("t1", token=new.claim_token)
    assert endings("t1") == [(1, "abandoned"), (1, "completed")]


def test_of_several_gone_clients_claims_only_those_asked_for_are_taken(gateway):
    for name in ("writer", "reviewer", "tester"):
        (gone := gateway()).claim(agent=name)
        gone.leave()
    assert held(gateway().resume()) == ([], ["t1", "t2", "t3"])
    assert held(gateway().resume("reviewer", with_claims=False)) == ([], ["t1", "t2", "t3"])
    assert held(gateway().resume("reviewer")) == (["t2"], ["t1", "t3"])
    assert gateway("grace").claim(todoId="t3")[0].id == "t3"


def test_a_token_used_through_a_new_gateway_is_not_abandoned(gateway):
    first, second = gateway(), gateway()
    [claim] = first.claim()
    second.set_state("t1", "running", token=claim.claim_token)
    assert held(second.resume()) == ([], [])
    first.leave()
    second.set_state("t1", "running", token=claim.claim_token)
    assert (held(gateway().resume()), held(second.resume())) == (([], []), (["t1"], []))


def test_over_http_the_token_and_the_name_are_the_identity(tasks, gateway):
    one, other = (Orchestrator(tasks.engine, "ada", Client.of_token(digest)) for digest in ("a" * 64, "b" * 64))
    one.claim(), one.claim(agent="writer"), tasks.claim()
    assert [held(one.resume()), held(one.resume("writer"))] == [(["t1"], []), (["t2"], [])]
    assert held(other.resume()) == held(other.resume("writer")) == held(gateway().resume()) == ([], [])
    assert held(tasks.resume()) == (["t3"], [])
