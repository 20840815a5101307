"""The process in which handlers run. Its supervisor starts it, and it dies with the supervisor."""

import asyncio
import ctypes
import gc
import os
import signal
import sys
from typing import Any

import uvloop

from orchestrator import TaskloomError, logs
from orchestrator.connection import Server
from orchestrator.engine import Engine
from orchestrator.places import Place
from orchestrator.session import Session
from orchestrator.settings import Settings
from workers import offered, reaper
from workers.link import Link
from workers.slots import Slots

_PR_SET_PDEATHSIG = 1


async def _serve(
    link: Link, settings: Settings, worker: str, session_id: str, size: int, mcp_patience: float | None
) -> None:
    async with offered.handlers(settings, mcp_patience) as handlers:
        engine = Engine(Server.unchecked(settings), settings.workspace, patience=0, place=Place.of(settings))
        session = Session(engine, worker, (), session_id)
        slots = Slots(session, handlers, size, link.send)
        loop, enlisted = asyncio.get_running_loop(), asyncio.Event()

        def deliver(message: list[Any]) -> None:
            if message[0] == "closed":
                reaper.kill_group(os.getpid())
            elif message[0] == "enlisted":
                loop.call_soon_threadsafe(enlisted.set)
            elif not loop.is_closed():
                loop.call_soon_threadsafe(slots.receive, *message)

        def announce() -> None:
            session.handlers = list(handlers)
            session.note_directories(descriptions := handlers.descriptions())
            link.send("ready", descriptions)

        link.listen(deliver)
        handlers.changed = announce
        announce()
        gc.freeze()
        await enlisted.wait()
        await slots.run()
        slots.receive("tick", 0)


def main() -> None:
    if sys.platform == "linux":  # works even while a handler holds the interpreter
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # A service manager signals every process. The supervisor decides what follows.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    os.set_inheritable(int(sys.argv[1]), False)
    link = Link(int(sys.argv[1]))
    reaper.watch(os.getpid())
    _, packed, log_level, *identity = link.receive()
    settings = Settings.unpack(packed)
    logs.configure(settings.log_format, log_level)
    try:
        settings.enter_project()
        uvloop.run(_serve(link, settings, *identity))
        link.send("drained")
    except TaskloomError as error:
        link.send("refused", str(error))
    sys.stdout.flush()
    os._exit(0)  # a handler's stray thread must not keep the process alive


if __name__ == "__main__":
    main()
