"""Wrote busy-format-1.json: a Redis on which release 3787015 was stopped in the middle of everything.

It runs under that release, not this one. With a checkout of the release in OLD:

    RQ_KEY_PREFIX='{shop}' PYTHONPATH=OLD/tests OLD/.venv/bin/python tests/formats/make_busy_format_1.py
"""

import json
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from formats.make import READERS
from orchestrator.library import library
from orchestrator.outlines import Space
from orchestrator.session import Session

from orchestrator import Orchestrator
from support.servers import RedisServer
from support.store import job, plan


def interrupt(engine, action):
    """Begin a wide operation, and die before its second step."""
    engine.redis.hset(engine.prefix + "meta", "budget", 20)
    execute = engine.server.execute

    def die_at_advance(command):
        if "advance" in command:
            raise InterruptedError
        return execute(command)

    with patch.object(engine.server, "execute", die_at_advance), suppress(InterruptedError):
        action()
    assert engine.redis.hexists(engine.prefix + "meta", "operation")


def add_todos(todos):
    top = todos.add("Zoë \U0001f9f5", label="x", body='a "body"\n', tags=["a", "b"], priority="high")
    todos.add("doing", parent=top.number, active_form="Doing", step_id="s9").set_status("in_progress")
    todos.add("done", archived=True).set_status("completed")
    todos.add("dropped").set_status("cancelled")
    todos.remove([todos.add("removed")])
    todos.focus = 2


def fill(tasks):
    tasks.submit(plan(*[job("echo", {"value": n}, maxAttempts=1) for n in range(6)], groupId="work"))  # t2 to t7
    busy, stock, idle = (Session(tasks.engine, name, ["echo"], name) for name in ("busy", "stock", "idle"))
    for session in (busy, stock, idle):
        session.enlist({}, {})
    done, failed, *running = busy.exchange(1, [], 4).assignments
    busy.exchange(7, [done.completed("1"), failed.failed("broke", None, False)], 0)
    running += stock.exchange(1, [], 1, job=tasks.engine.redis.lpop("{shop}:queue:shop.echo.medium").decode())[0]
    dates = ["2030-01-31", "2030-07-01T09:00:00", "2030-07-01T09:00:00Z", "2030-01-31"]
    tasks.submit(plan(*({"dueDate": date} for date in dates), groupId="dates"))  # t9 to t12
    tasks.complete("t12")
    inside = [job("later") | {"parent": 1 + n % 6} for n in range(24)]
    tasks.submit(plan([], *[[0]] * 6, *inside, groupId="wide"))  # t14, and six containers that wait for it
    interrupt(tasks.engine, lambda: tasks.complete("t14"))
    Space(tasks.engine, "ada", "focus").revise(add_todos)
    space = Space(tasks.engine, "ada", "list")
    interrupt(space.engine, lambda: space.revise(lambda todos: [todos.add(f"todo {n}") for n in range(60)]))
    items = [item.model_dump(mode="json") for item in Space(tasks.engine, "ada", "focus").read()]
    return {"tokens": {one.task_id: one.token for one in running}, "focus_items": items}


with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
    with Orchestrator.connect(server.url, workspace="shop", user="ada") as tasks:
        fixture = fill(tasks)
    with Orchestrator.connect(server.url, workspace="shop-t1", user="ada") as tasks:
        tasks.submit(plan(job("echo")))
    with Orchestrator.connect(server.url, workspace="lists", user="ada") as tasks:
        Space(tasks.engine, "ada", "list").revise(add_todos)
    client = server.client
    lasting = [key for key in sorted(client.scan_iter()) if client.ttl(key) < 0]
    fixture["commands"] = [READERS[client.type(key).decode()](client, key) for key in lasting]
    fixture["library"] = library().source
text = json.dumps(fixture, default=lambda data: data.decode("latin-1"))
Path(__file__).with_name("busy-format-1.json").write_text(text.replace('], ["', '],\n["') + "\n")
