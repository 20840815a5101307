"""Writes the fixture for a new format version: `python tests/formats/make.py N`. Never rewrite a released one."""

import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.servers import RedisServer
from support.store import job, plan
from taskloom import Orchestrator, ResultOf
from taskloom_core.admin.transfer import export_file
from taskloom_core.claiming.worker_session import Session
from taskloom_core.serving.tokens import Identity, Tokens
from taskloom_core.todos.private_lists import Space

READERS = {
    "hash": lambda client, key: ["HSET", key, *(part for pair in client.hgetall(key).items() for part in pair)],
    "set": lambda client, key: ["SADD", key, *sorted(client.smembers(key))],
    "list": lambda client, key: ["RPUSH", key, *client.lrange(key, 0, -1)],
    "zset": lambda client, key: [
        "ZADD",
        key,
        *(x for m, s in client.zrange(key, 0, -1, withscores=True) for x in (int(s), m)),
    ],
    "stream": lambda client, key: [
        "XADD",
        key,
        (last := client.xrevrange(key, count=1)[0])[0],
        *sum(last[1].items(), ()),
    ],
}


def fill(tasks):
    described = {
        "title": "Zo\u00eb \U0001f9f5",
        "description": "d",
        "tags": ["x"],
        "dueDate": "2030-01-31",
        "priority": "high",
    }
    reference = {"value": ResultOf(0, "n")}
    workers = [job("echo"), job("echo", maxAttempts=1), job("echo"), job("echo", reference, [1, 2])]
    later = {"executionConfig": {"notBefore": "2100-01-01T00:00:00Z"}}
    tasks.submit(
        plan(*workers, described, {"parent": 4}, {"verificationMethod": "look"}, later, job("echo"), groupId="release")
    )
    session = Session(tasks.engine, "old-worker", ["echo"], "s1")
    session.enlist({}, {})
    done, failed, _running = session.exchange(1, [], 3).assignments
    session.exchange(2, [done.completed('{"n":[12345678901234567890]}'), failed.failed("broke", "Traceback", True)], 0)
    [claim] = tasks.claim(todoId="t7", agent="bot", leaseSeconds=60)
    tasks.set_state("t8", "completed", note="a note")
    tasks.cancel("t9")
    tasks.add("linked", memories=[tasks.memories.add("We chose Postgres.", "Database", ["db"]).id], dependencies=["t2"])
    Space(tasks.engine, "ada", "list").revise(
        lambda todos: todos.add("under", parent=todos.add("top", label="x").number)
    )
    Space(tasks.engine, "ada", "focus").revise(lambda stack: setattr(stack, "focus", stack.add("now").number))
    return {
        "claim": claim.claim_token,
        "token": Tokens(tasks.engine).create(Identity(user="ada", workspace="default", role="read")),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
        with Orchestrator.connect(server.url, workspace="default", user="ada") as tasks:
            fixture = fill(tasks) | {"export": [*map(json.loads, export_file.export(tasks.engine))]}
        client = server.client
        lasting = [key for key in sorted(client.scan_iter()) if client.ttl(key) < 0]
        fixture["commands"] = [READERS[client.type(key).decode()](client, key) for key in lasting]
    text = json.dumps(fixture, default=lambda data: data.decode("latin-1"))
    Path(__file__).with_name(f"format-{sys.argv[1]}.json").write_text(text.replace('], ["', '],\n["') + "\n")
