import fakeredis
import pytest

from orchestrator import Orchestrator
from orchestrator.connection import Server
from orchestrator.engine import Engine
from support.store import problems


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
