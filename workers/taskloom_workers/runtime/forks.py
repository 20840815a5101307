"""Makes a handler's fork an ordinary process: it dies of SIGTERM, and keeps none of the worker's descriptors open."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NoReturn

_forking = threading.local()
is_fork = False


def end(error: BaseException | None) -> NoReturn:
    """A fork has left its handler, so it ends as a script would. The attempt is its parent's to report."""
    code = error.code if isinstance(error, SystemExit) else int(error is not None)
    with suppress(Exception):
        if error and not isinstance(error, SystemExit):
            traceback.print_exception(error)
        elif not isinstance(code, int | None):
            print(code, file=sys.stderr)
        sys.stdout.flush()
    os._exit(code if isinstance(code, int) else int(code is not None))


def detach(handlers: dict[signal.Signals, Any], descriptors: Iterable[int], forget: Callable[[], None]) -> None:
    """`handlers` are the worker's own signal handlers. `forget` lets go of its connections."""
    held = list(descriptors)

    def before() -> None:
        # A pool that is left at once signals its processes before they have had the time to put things right.
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, handlers)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)

    def in_fork() -> None:
        global is_fork
        is_fork = True
        for number, handler in handlers.items():
            if signal.getsignal(number) is handler:
                signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
        nothing = os.open(os.devnull, os.O_RDWR)
        while held:  # not closed, since the objects that own them would close whatever next got the number
            os.dup2(nothing, held.pop(), inheritable=False)
        os.close(nothing)
        forget()
        unblock()

    os.register_at_fork(before=before, after_in_parent=unblock, after_in_child=in_fork)
