from itertools import count

import fakeredis
import pytest

from support.store import problems
from taskloom import Orchestrator
from taskloom_core.claiming.worker_session import Session
from taskloom_core.projects.settings import Limit
from taskloom_core.store.connection import Server
from taskloom_core.store.engine import Engine


@pytest.fixture(params=["redis", "stepwise", "fakeredis"])
def tasks(request):
    """The library on a real Redis, on one where every operation takes many calls, and on fakeredis."""
    if request.param == "fakeredis":
        connected = Orchestrator(Engine(Server(fakeredis.FakeRedis(protocol=2), "redis://fake"), "default"), "ada")
    else:
        request.getfixturevalue("server")
        connected = Orchestrator.connect()
    if request.param == "stepwise":
        connected.engine.redis.hset(connected.engine.prefix + "meta", "budget", 1)
    with connected:
        yield connected
        assert problems(connected) == []


class Worker(Session):
    """A session that counts its own turns."""

    def __init__(self, engine, name, handlers):
        super().__init__(engine, name, handlers)
        self.turns = count(1)

    def trade(self, done=(), free=0, **options):
        return self.exchange(next(self.turns), done, free, **options)

    def take(self, free=1):
        return self.trade(free=free).assignments

    def take_ids(self, free=100):
        return [assignment.task_id for assignment in self.take(free)]

    def report(self, *done):
        self.trade(done)


@pytest.fixture
def enlist(tasks):
    """Starts a worker's session, for the handler "work" unless others are named."""
    numbers = count(1)

    def start(*handlers, limits=None, engine=tasks.engine):
        worker = Worker(engine, f"worker-{next(numbers)}", handlers or ["work"])
        declared = {handler: Limit(**limit) for handler, limit in (limits or {}).items()}
        worker.enlist(dict.fromkeys(worker.handlers, "{}"), declared)
        return worker

    return start


@pytest.fixture
def worker(enlist):
    return enlist()


@pytest.fixture
def states(tasks):
    """The states of some tasks."""
    return lambda *ids: [tasks.get(task_id).state for task_id in ids]


@pytest.fixture
def endings(tasks):
    """The number and outcome of each attempt in a task's history."""
    return lambda task_id: [(attempt.attempt, attempt.outcome) for attempt in tasks.get(task_id).history or ()]
