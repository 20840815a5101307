import os

import pytest

from support.servers import RedisServer
from support.store import problems
from taskloom import Orchestrator


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    """No test sees the developer's settings or embedded server."""
    for name in [name for name in os.environ if name.startswith(("TASKLOOM_", "RQ_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TASKLOOM_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("TASKLOOM_USER", "ada")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def server(shared_server, monkeypatch):
    """An empty real Redis, which this process and its children use by default."""
    shared_server.client.flushall()
    monkeypatch.setenv("TASKLOOM_REDIS_URL", shared_server.url)
    return shared_server


@pytest.fixture
def tasks(server):
    """The library on a real Redis. The store's invariants are checked after the test."""
    with Orchestrator.connect() as connected:
        yield connected
        assert problems(connected) == []


@pytest.fixture
def anyio_backend():
    return "asyncio"
