"""What the benchmarks share: a Redis of their own, processes, plans and timing."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import redis

from support.servers import free_port
from support.waiting import until
from taskloom import Orchestrator
from taskloom_core.store.embedded import embedded_server

HERE = Path(__file__).parent
TASKLOOM = str(Path(sys.executable).with_name("taskloom"))


class Lab:
    """A folder, a Redis with `appendfsync everysec` (or the embedded server), and the processes started in it."""

    def __init__(self, stack: ExitStack, use_embedded: bool) -> None:
        self._stack, self.folder = stack, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="taskloom-")))
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("TASKLOOM_")}
        if use_embedded:
            self.url = embedded_server.ensure(self.folder)
            stack.callback(embedded_server.stop, self.folder)
        else:
            self.url = f"redis://127.0.0.1:{(port := free_port())}/0"
            settings = ["--save", "", "--appendonly", "yes", "--latency-tracking", "no", "--slowlog-max-len", "100000"]
            self.spawn(embedded_server.binary(), "--bind", "127.0.0.1", "--port", port, *settings)
        self.env["TASKLOOM_REDIS_URL"] = self.url
        self.redis: Any = redis.Redis.from_url(self.url)
        until(self.redis.ping, ignoring=redis.ConnectionError)
        self.tasks = stack.enter_context(Orchestrator.connect(self.url, workspace="default", user="bench"))

    def spawn(self, *command: object, **options: Any) -> "subprocess.Popen[bytes]":
        log = self._stack.enter_context((self.folder / "log").open("ab"))
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": log,
            "stderr": log,
            "cwd": self.folder,
            "env": self.env,
        } | options
        process = subprocess.Popen([*map(str, command)], **options)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def worker(self, slots: int | None = None, processes: int = 1) -> "subprocess.Popen[bytes]":
        flags = [
            "--handlers",
            HERE / "handlers.py",
            "--processes",
            processes,
            *(["--concurrency", slots] if slots else []),
        ]
        process = self.spawn(TASKLOOM, "worker", *flags)
        until(lambda: len(self.tasks.workers()) >= processes, 120)
        return process

    def gateway(self) -> "tuple[subprocess.Popen[bytes], int]":
        """`taskloom serve` and its port, once it answers."""
        process = self.spawn(TASKLOOM, "serve", "--no-auth", "--port", port := free_port())
        until(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz").read(), ignoring=OSError)
        return process, port

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def memory(self) -> int:
        """Stored data, without the buffers of clients and the log."""
        info = self.redis.info("memory")
        return int(info["used_memory"] - info["mem_clients_normal"] - info["mem_aof_buffer"])

    def run(self, plan: dict[str, Any]) -> float:
        """Seconds from the start of submission to the end of the graph."""
        began = time.perf_counter()
        group = self.tasks.submit(plan)
        self.submit_seconds = time.perf_counter() - began
        status = self.tasks.wait(group.group_id, 900)
        if status.outcome != "completed":
            raise RuntimeError(f"The graph is {status.outcome}: {status.reason}")
        return time.perf_counter() - began


@contextmanager
def lab(*, use_embedded: bool = False) -> Iterator[Lab]:
    with ExitStack() as stack:
        yield Lab(stack, use_embedded)


def plan(parents: Iterable[Iterable[int]], handler: str | None = None, **params: Any) -> dict[str, Any]:
    """Task i depends on parents[i], and runs the handler with `i` among its params."""
    return {
        "mainTask": {"title": "graph"},
        "subtasks": [
            {"title": f"task {i}", "dependencies": list(needs)}
            | ({"executionConfig": {"handler": handler, "params": {"i": i, **params}}} if handler else {})
            for i, needs in enumerate(parents)
        ],
    }


def check_trace(place: Lab, parents: list[list[int]]) -> None:
    """By the tasks' own record, each ran once and after its parents. Task -1 is a warm-up."""
    ended = [i for i in map(int, (place.folder / "trace").read_text().split()) if i >= 0]
    order = {task: at for at, task in enumerate(ended)}
    if sorted(ended) != list(range(len(parents))) or any(order[p] > order[i] for i in order for p in parents[i]):
        raise RuntimeError("A task ran twice, early or not at all.")


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def median_ms(action: Callable[[], object], times: int) -> float:
    return 1000 * statistics.median(seconds(action) for _ in range(times))


def table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    """Print Markdown, a row as soon as it is known."""
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        cells = (
            f"{cell:,.{0 if cell >= 100 else 1 if cell >= 10 else 2}f}" if isinstance(cell, float) else cell
            for cell in row
        )
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
