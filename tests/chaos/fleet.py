"""Workers and gateways that a run starts, and so may signal."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from support.programs import TASKLOOM, is_alive
from support.waiting import until
from taskloom_workers.supervisor.ancestry import CHILD_MODULE

HANDLERS = str(Path(__file__).with_name("handlers.py"))
_MARK = "CHAOS_FLEET"


class Member:
    """One `taskloom worker` or `taskloom serve`."""

    def __init__(self, kind, flags, log, env):
        self.kind, self.flags, self.log, self.killed = kind, flags, log, False
        with log.open("w") as output:
            self.process = psutil.Popen(
                [TASKLOOM, kind, *flags],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env=env,
            )

    @property
    def url(self):
        found = re.search(r"board is at (\S+)/ ", self.log.read_text())
        return found and found[1]

    @property
    def has_started(self):
        return bool(self.url) if self.kind == "serve" else " slots." in self.log.read_text()

    def child(self):
        """The process in which a worker runs handlers, if it has one just now."""
        with suppress(psutil.Error):
            return next((one for one in self.process.children() if CHILD_MODULE in one.cmdline()), None)

    def kill(self):
        self.killed = True
        send(self.process, 9)
        self.process.wait()


def send(process, number):
    """Whether the process was there to take the signal."""
    try:
        process.send_signal(number)
    except psutil.NoSuchProcess:
        return False
    return True


class Fleet:
    def __init__(self, directory, url, **variables):
        self.directory, self.members, self._count = directory, [], 0
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TASKLOOM_", "RQ_"))}
        self._env = inherited | variables | {"TASKLOOM_REDIS_URL": url, _MARK: os.urandom(8).hex()}

    def _start(self, kind, *flags):
        self._count += 1
        self.members.append(Member(kind, flags, self.directory / f"{kind}-{self._count}.log", self._env))
        return self.members[-1]

    def worker(self, *flags):
        return self._start("worker", "--handlers", HANDLERS, *flags)

    def gateway(self):
        return self._start("serve", "--port", "0", "--no-auth")

    def await_start(self):
        until(lambda: all(member.killed or member.has_started for member in self.members), 90)

    def revive(self):
        """Start again what has ended, as a service manager would. Returns those that had no cause to end."""
        ended = [member for member in self.members if member.process.poll() is not None]
        for member in ended:
            self._start(member.kind, *member.flags)
            self.members.remove(member)
        return [member for member in ended if member.has_started and not member.killed]

    def processes(self):
        """Every live process that descends from a member, however it was orphaned."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                ours = Path(process.cwd()) == self.directory.resolve() and is_alive(process.pid)
                if ours and process.environ().get(_MARK) == self._env[_MARK]:
                    found.append(process)
        return found

    def shut_down(self):
        """Ask every member to stop. Returns the command lines of the processes that stay."""
        for member in self.members:
            send(member.process, 15)
        with suppress(AssertionError):
            until(lambda: not self.processes())
        return [" ".join(process.cmdline()) for process in self.processes()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for member in self.members:
            member.kill()
        for process in self.processes():
            send(process, 9)
