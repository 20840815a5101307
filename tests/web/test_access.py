import json
import re

import pytest

from support.clients import over_http, token_for, web_client
from support.programs import gateway, taskloom, taskloom_json
from support.store import plan

ROUTES = ["/", "/mcp", "/rq/", "/rq/0/data/queues.json", "/metrics", "/api/overview", "/static/app.js", "/absent"]
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
ACCEPT = {"accept": "application/json, text/event-stream"}


def test_every_route_but_healthz_needs_a_token_and_a_known_host_and_origin(tasks):
    admin = token_for(tasks, "admin")
    with gateway("--allowed-host", "tasks.example") as served, web_client(served.url) as web:
        assert web.get("/healthz").text == "ok\n"
        for route in ROUTES:
            assert web.get(route).status_code == 401
            assert web.post(route, headers={"authorization": "Bearer tl_wrong"}).status_code == 401
        web.headers["authorization"] = f"Bearer {admin}"
        for route in [*ROUTES, "/healthz", "/signin"]:
            for foreign in ({"host": "other.example"}, {"origin": "http://other.example"}, {"origin": "null"},
                            {"origin": "http://127.0.0.1:1"}, {"sec-fetch-site": "cross-site"}):  # fmt: skip
                assert web.get(route, headers=foreign).status_code == 403
        assert web.get("/metrics", headers={"host": "tasks.example", "origin": "https://tasks.example"}).is_success
        assert web.get("/rq/requeue/default").status_code == 405
        for role in ("read", "write"):
            web.headers["authorization"] = f"Bearer {token_for(tasks, role)}"
            assert [web.get(route).status_code for route in ("/rq", "/rq/", "/metrics")] == [403] * 3
        assert admin not in served.log.read_text()


def test_the_first_start_prints_a_link_that_signs_one_browser_in(tasks):
    with gateway() as served, web_client(served.url) as web, web_client(served.url) as other:
        link = re.search(r"http\S+signin\S+", served.log.read_text())[0]
        signed_in = web.get(link)
        assert (signed_in.status_code, "HttpOnly" in signed_in.headers["set-cookie"]) == (303, True)
        assert web.get("/metrics").is_success
        assert web.post("/mcp", json=PING, headers=ACCEPT).status_code == 403
        assert web.post("/mcp", json=PING, headers=ACCEPT | {"origin": served.url}).is_success
        [cookie] = web.cookies.values()
        web.post("/signout", headers={"origin": served.url})
        assert other.get("/metrics", headers={"authorization": f"Bearer {cookie}"}).status_code == 401
        assert other.get(link).status_code == 401
        assert other.post("/signin", data={"token": "tl_wrong"}).status_code == 401
        assert other.post("/signin", data={"token": token_for(tasks, "admin")}).status_code == 303
        assert other.get("/metrics").is_success
    with gateway() as again:
        assert "signin" not in again.log.read_text()


def test_a_token_is_stored_hashed_and_revoking_it_ends_even_an_open_stream(tasks, server):
    token = taskloom("token", "create", "--user", "bo").stdout.removesuffix("\n")
    assert token[3:].encode() not in b"".join(server.client.dump(key) for key in server.client.scan_iter())
    [listed] = taskloom_json("token", "list")["tokens"]
    assert (listed["user"], listed["role"]) == ("bo", "write")
    assert "no such token" in taskloom("token", "revoke", listed["id"], "--workspace", "other", code=1).stderr
    with gateway() as served, web_client(served.url, token) as web:
        with web.stream("GET", "/mcp", headers={"mcp-session-id": "s"}) as stream:
            assert stream.status_code == 200
            taskloom("token", "revoke", listed["id"])
            assert stream.read() == b""
        assert web.post("/mcp", json=PING, headers=ACCEPT).status_code == 401


@pytest.mark.anyio
async def test_a_read_token_cannot_write_and_no_token_sees_another_workspace(tasks):
    tasks.submit(plan([], []))
    tasks.claim()
    writes = {
        "createTodo": {"title": "x"},
        "updateTodo": {"id": 2, "title": "x"},
        "deleteTodo": {"id": 3},
        "setVerificationMethod": {"todoId": 2, "method": "x"},
        "updateVerificationStatus": {"todoId": 2, "status": "verified"},
        "createTaskGroup": plan([]),
        "updateExecutionStatus": {"todoId": 3, "state": "running"},
        "resetTaskExecution": {"todoId": 2},
        "claimTasks": {},
        "askHuman": {"question": "x"},
        "addSubtasks": {"todoId": 3, "subtasks": [{"title": "x"}]},
    }
    with gateway() as served:
        async with over_http(served.url, token_for(tasks, "read")) as reader:
            tools = (await reader.client.list_tools()).tools
            assert {tool.name for tool in tools if not tool.annotations.read_only_hint} == {*writes, "resumeWork"}
            for tool, arguments in writes.items():
                assert "can only read" in await reader.refused(tool, **arguments)
            assert "claimToken" not in json.dumps([await reader.resumeWork(), await reader.getTodo(id=2)])
        async with over_http(served.url, token_for(tasks, "admin", workspace="other")) as stranger:
            assert (await stranger.listTodos())["tasks"] == []
            assert "no task t2" in await stranger.refused("getTodo", id=2)
            assert (await stranger.createTodo(title="theirs"))["task"]["id"] == "t1"
    assert tasks.get("t1").title == "Main"


def test_no_auth_is_only_for_loopback(tasks):
    assert "only for loopback" in taskloom("serve", "--no-auth", "--host", "0.0.0.0", code=2).stderr
    with gateway("--no-auth") as served, web_client(served.url) as web:
        assert web.post("/mcp", json=PING, headers=ACCEPT).is_success
        assert web.post("/mcp", json=PING, headers=ACCEPT | {"origin": "http://other.example"}).status_code == 403
