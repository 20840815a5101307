"""Sets a process up to run handlers, and runs one task with the process to itself."""

import asyncio
import dataclasses
import signal
import threading
from collections.abc import Callable, Mapping
from typing import Any

from taskloom_core.projects.settings import Settings
from taskloom_workers.handlers import registry
from taskloom_workers.handlers.runnable import Runnable
from taskloom_workers.runtime import event_loops, started_work, watchdog
from taskloom_workers.runtime.process_state import ProcessState
from taskloom_workers.runtime.slots import Slots


def new_loop(slots: int, *, is_shared: bool) -> asyncio.AbstractEventLoop:
    """Call this on the main thread, once the handlers' modules have loaded."""
    started_work.track()
    signal.signal(watchdog.INTERRUPT_SIGNAL, watchdog.interrupt_blocker)
    return event_loops.new(slots, is_shared=is_shared)


def handlers_for_one(offer: registry.Offer, handler: str, state: ProcessState) -> Mapping[str, Runnable]:
    """The handler, with `state` told when it begins and ends."""
    if handler not in offer.local:
        return offer
    runnable = offer[handler]

    def call(*arguments: Any) -> Any:
        with state.around_handler():
            return runnable.call(*arguments)

    async def call_async(*arguments: Any) -> Any:
        with state.around_handler():
            return await runnable.call(*arguments)

    return {handler: dataclasses.replace(runnable, call=call_async if runnable.is_async else call)}


def run_one(
    loop: asyncio.AbstractEventLoop,
    slots: Slots,
    offer: registry.Offer,
    settings: Settings,
    handler: str,
    *,
    job: str | None = None,
    on_offer: Callable[[], None] | None = None,
) -> None:
    """The handler gets the main thread, whether it is sync or async."""

    async def run() -> None:
        async with registry.connected(offer, {} if handler in offer.local else settings.mcp_servers):
            if on_offer:
                on_offer()
            await slots.run(only_one=True, job=job)

    if handler not in offer.local or offer[handler].is_async:
        return event_loops.run(loop, run())
    slots.threads.count_on_caller()
    beside = threading.Thread(target=event_loops.run, args=[loop, run()], name="loop", daemon=True)
    beside.start()
    slots.threads.serve()
    return beside.join()
