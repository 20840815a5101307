"""Sets a process up to run handlers, and runs one task with the process to itself."""

import asyncio
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import uvloop

from taskloom_core.projects.settings import Settings
from taskloom_workers.handlers import registry
from taskloom_workers.runtime import started_work, watchdog
from taskloom_workers.runtime.slots import Slots

_SPARE_THREADS = 32


def new_loop(slots: int) -> asyncio.AbstractEventLoop:
    """Call this on the main thread, once the handlers' modules have loaded."""
    started_work.track()
    signal.signal(watchdog.INTERRUPT_SIGNAL, watchdog.interrupt_blocker)
    loop = uvloop.new_event_loop()
    loop.set_task_factory(started_work.make_task)  # type: ignore[arg-type]
    # With asyncio's own few threads, some handlers' slow calls would hold up every other's.
    loop.set_default_executor(ThreadPoolExecutor(_SPARE_THREADS + 2 * slots, "asyncio"))
    asyncio.set_event_loop(loop)
    return loop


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
        return loop.run_until_complete(run())
    slots.threads.count_on_caller()
    beside = threading.Thread(target=loop.run_until_complete, args=[run()], name="loop", daemon=True)
    beside.start()
    slots.threads.serve()
    return beside.join()
