"""What a worker says to the engine. See lua/model/sessions.lua and lua/ops/exchange.lua."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from taskloom_core.projects.places import directory_entry
from taskloom_core.projects.settings import Limit
from taskloom_core.store.engine import Engine
from taskloom_core.store.wire import encode_tasks

Report = tuple[Any, ...]


class Assignment(NamedTuple):
    """An attempt that a session has claimed."""

    task_id: str
    token: str
    handler: str
    attempt: int
    epoch: str
    params: dict[str, Any]
    timeout_ms: int | None
    sources: Any  # as references.py stores them, or None
    once: bool
    has_feedback: bool = False

    def completed(self, result_json: str) -> Report:
        return self.task_id[1:], self.token, "completed", result_json

    def skipped(self, reason: str) -> Report:
        return self.task_id[1:], self.token, "skipped", reason

    def failed(self, error: str, traceback: str | None, retry: bool | float, attempts: int | None = None) -> Report:
        """`retry` is whether to back off and try again, or the seconds after which to.

        `attempts` is how many there may be, unless the task itself says.
        """
        delay = retry if isinstance(retry, bool) else encode_tasks.milliseconds(retry)
        return self.task_id[1:], self.token, "failed", error, traceback or False, delay, attempts or False


def interrupted(token: str) -> Report:
    return token.split(".")[1], token, "interrupted", ""


def session_of(token: str) -> str:
    return token.partition(".")[0]


class Exchange(NamedTuple):
    assignments: list[Assignment]
    again: float | None  # seconds after which there may be work although no bell has rung
    held: set[str] | None
    revoked: set[str]  # tokens whose tasks wait to hear that their handlers have stopped


class Pulse(NamedTuple):
    alive: bool
    running: int
    waiting: int
    suspended: bool
    tokens: str
    turn: int

    def revoked_since(self, earlier: "Pulse") -> set[str]:
        """The claims that have gone although the session has reported nothing in between."""
        if self.turn < 0 or self.turn != earlier.turn:
            return set()
        return set(earlier.tokens.split()) - set(self.tokens.split())


def queue_names(workspace: str, handlers: Sequence[str]) -> list[str]:
    """The RQ queues of some handlers, in the order in which a stock worker should listen to them."""
    return [f"{workspace}.{handler}.{priority}" for priority in encode_tasks.PRIORITY_NUMBERS for handler in handlers]


def handler_of(queue: str) -> str:
    """A queue's name is WORKSPACE.HANDLER.PRIORITY, with @CHECKOUT after the handler if it is set aside for one."""
    return queue.partition(".")[2].rpartition(".")[0].partition("@")[0]


def workspace_of(job: str) -> str:
    """A ticket's id is WORKSPACE-TASK-SERIAL."""
    return job.rsplit("-", 2)[0]


class Session:
    """The life of one process that runs handlers. Its lease covers every task that it holds."""

    def __init__(self, engine: Engine, worker: str, handlers: Sequence[str], session_id: str | None = None) -> None:
        self.engine, self.worker, self.handlers = engine, worker, list(handlers)
        self.id = session_id or secrets.token_hex(8)
        self.bell = engine.prefix + "bell"
        # The handlers that need a process of their own. None if this session has no way to give any task one.
        self.alone: list[str] | None = None
        self._directories: set[tuple[str, str]] = set()
        self._where: dict[str, Any] = {"checkout": engine.place.checkout_id or False}

    def note_directories(self, descriptions: Mapping[str, str]) -> None:
        """Have each handler's attempts record the directory that its description names, if it names one."""
        paths = {name: from_json(description).get("directory") for name, description in descriptions.items()}
        entries = {name: directory_entry(path) for name, path in paths.items() if path}
        self._directories = set(entries.values())
        if len(self._directories) == 1 and len(entries) == len(paths):
            [(shared, _)] = self._directories
            self._where |= {"directory": shared, "directories": False}
        else:
            self._where |= {"directory": False, "directories": {name: entry[0] for name, entry in entries.items()}}

    def token_start(self, job: str) -> str:
        """How the token starts that this session would hold for a ticket."""
        _, task_id, serial = f"--{job}".rsplit("-", 2)
        return f"{self.id}.{task_id[1:]}.{serial}."

    def enlist(self, descriptions: Mapping[str, str], limits: Mapping[str, Limit]) -> None:
        declared = {name: limit.declaration(name) for name, limit in limits.items()}
        self.note_directories(descriptions)
        where = {"checkout": self.engine.place.checkout, "directories": self._directories}
        self.engine.write("enlist", {"session": self.id, "handlers": descriptions, "limits": declared or None} | where)

    def renew(self, *, show_jobs: bool = True) -> Pulse:
        worker = self.worker if show_jobs else None
        args = {"session": self.id, "handlers": self.handlers, "checkout": self.engine.place.checkout_id}
        return Pulse(**self.engine.write("renew", args | {"worker": worker}))

    def exchange(
        self, turn: int, done: Sequence[Report], free: int, *, verify: bool = False, job: str | None = None
    ) -> Exchange:
        """Record outcomes and claim for free slots. Repeating a turn claims nothing more."""
        offer = {
            "session": self.id,
            "worker": self.worker,
            "handlers": self.handlers,
            "alone": self.alone is not None and dict.fromkeys(self.alone, True),
            **self._where,
        }
        args = {"offer": to_json(offer).decode(), "turn": str(turn), "done": done, "free": free}
        if verify or job:
            args |= {"verify": verify, "job": job or False}
        rows, again, *verified = self.engine.send("upkeep", "exchange", to_json(args))
        held, revoked = map(set, verified) if verified else (None, set())
        return Exchange([*map(Assignment._make, rows)], again and again / 1000, held, revoked or set())

    def report(self, done: Sequence[Report]) -> None:
        """Record outcomes, out of turn. Safe beside another thread's `exchange`."""
        self.exchange(0, done, 0)

    def show_progress(self, assignment: Assignment, text: str) -> None:
        self.engine.write("progress", {"id": assignment.task_id[1:], "token": assignment.token, "text": text})

    def add_note(self, assignment: Assignment, text: str) -> None:
        args = {"id": assignment.task_id[1:], "token": assignment.token, "worker": self.worker, "text": text}
        self.engine.write("note", args)

    def retire(self, problem: str = "", *, was_shared: bool = False) -> None:
        """End the session. What it holds is lost if there was a `problem`, else interrupted at no cost.

        If its process `was_shared`, any of its tasks may be to blame. So each runs again alone, and no loss is counted.
        """
        self.engine.write("retire", {"session": self.id, "problem": problem, "was_shared": was_shared})
