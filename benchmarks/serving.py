"""The HTTP gateway under a crowd of waiters, and the board in Chromium, with 100,000 tasks stored."""

import json
import shutil
import socket
import statistics
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.lab import Lab, lab, median_ms, plan, seconds, table

_HEADERS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}


def _body(tool: str, **arguments: object) -> bytes:
    return json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    ).encode()


def _crowd(place: Lab, port: int, gateway: psutil.Process) -> Iterator[list[object]]:
    def call() -> None:
        urllib.request.urlopen(
            urllib.request.Request(f"http://127.0.0.1:{port}/mcp", _body("getTodo", id=2), _HEADERS)
        ).read()

    yield ["`getTodo` over HTTP, ms", median_ms(call, 300)]
    groups = [place.tasks.submit(plan([[]], "absent")).group_id for _ in range(250)]
    with ExitStack() as stack:
        for group in groups:
            for body in (_body("waitForTasks", groupId=group), _body("claimTasks", groupId=group, waitSeconds=50)):
                waiter = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                headers = _HEADERS | {"host": "localhost", "content-length": str(len(body))}
                waiter.sendall(
                    "\r\n".join(["POST /mcp HTTP/1.1", *map(": ".join, headers.items()), "", ""]).encode() + body
                )
                waiter.recv(100)
        yield ["the same while 500 clients wait, ms", median_ms(call, 300)]
        yield ["the gateway's threads then", gateway.num_threads()]
        yield ["its Redis connections", len(place.redis.client_list()) - 2]


def _board(place: Lab, port: int, chromium: str) -> Iterator[list[object]]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page()
        for view, shown in {"overview": ".group", "kanban": ".card", "list": ".task"}.items():
            page.close()
            page, began = browser.new_page(), time.perf_counter()
            page.goto(f"http://127.0.0.1:{port}/#/{view}")
            page.wait_for_selector(shown)
            yield [f"opening the board's {view}, ms", 1000 * (time.perf_counter() - began)]

        def add_and_see() -> None:
            page.wait_for_selector(f'[data-key="{place.tasks.add("new").id}"]')

        yield [
            "from a change until the board shows it, ms",
            1000 * statistics.median(seconds(add_and_see) for _ in range(15)),
        ]


def main() -> None:
    with lab() as place:
        place.tasks.submit(plan([[]] * 100_000))
        gateway, port = place.gateway()
        rows = list(_crowd(place, port, psutil.Process(gateway.pid)))
        table(
            ["with 100,000 tasks stored", "measured"],
            rows + (list(_board(place, port, path)) if (path := shutil.which("chromium")) else []),
        )
