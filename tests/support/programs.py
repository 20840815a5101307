import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from support.waiting import until

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
TASKLOOM = str(BIN / "taskloom")
HANDLERS = str(Path(__file__).with_name("handlers.py"))


def taskloom(*arguments, code=0, **options):
    """Run the command to its end, and check how it exits."""
    done = subprocess.run([TASKLOOM, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def taskloom_json(*arguments, code=0):
    return json.loads(taskloom(*arguments, "--json", code=code).stdout)


def write_plan(plan, name="plan.json"):
    Path(name).write_text(json.dumps(plan))
    return name


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def running(*command, log="program.log", **options):
    """A program in the background. It is killed at the end, and must take its descendants with it."""
    with Path(log).open("a") as output:
        process = subprocess.Popen(
            [*map(str, command)], stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
    try:
        yield process
    finally:
        descendants = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        process.kill()
        process.wait()
        print(Path(log).read_text())
        until(lambda: not any(is_alive(other.pid) for other in descendants))


@contextmanager
def worker(*flags, handlers=HANDLERS, count=1):
    """`taskloom worker`, once it takes tasks."""
    log = f"worker-{os.urandom(4).hex()}.log"
    with running(TASKLOOM, "worker", *(["--handlers", handlers] if handlers else []), *flags, log=log) as process:
        process.log = Path(log)
        until(lambda: process.log.read_text().count(" slots.") >= count or process.poll() is not None, 60)
        assert process.poll() is None, process.log.read_text()
        yield process


def child_of(process):
    """The process in which a worker runs handlers."""
    return until(lambda: next((c for c in psutil.Process(process.pid).children() if is_alive(c.pid)), None))


def stop(process, number=signal.SIGTERM):
    process.send_signal(number)
    return process.wait(30)


def record():
    """What the handlers in support/handlers.py wrote: (event, name, process id) in order."""
    lines = Path("record").read_text().splitlines() if Path("record").exists() else []
    return [(event, name, int(pid)) for event, name, pid in map(str.split, lines)]


def started(name):
    """The process ids of the attempts that have started under this name."""
    return [pid for event, other, pid in record() if (event, other) == ("start", str(name))]


@contextmanager
def gateway(*flags):
    """`taskloom serve` on a free port, which is its `url`."""
    log = Path(f"gateway-{os.urandom(4).hex()}.log")
    with running(TASKLOOM, "serve", "--port", 0, *flags, log=log) as process:
        found = until(lambda: re.search(r"board is at (\S+)/ ", log.read_text()) or process.poll() is not None, 60)
        assert process.poll() is None, log.read_text()
        process.url, process.log = found[1], log
        yield process


def ran_once_in_order(parents):
    """Whether, by the `step` handler's record, each task ran exactly once and after its parents."""
    order = {(event, int(name)): at for at, (event, name, _) in enumerate(record())}
    whole = len(order) == len(record()) == 2 * len(parents)
    return whole and all(order["end", need] < order["start", i] for i, needs in enumerate(parents) for need in needs)
