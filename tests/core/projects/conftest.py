import pytest

from taskloom_core.store.embedded import embedded_server


@pytest.fixture(autouse=True)
def _stop_the_embedded_server(tmp_path):
    yield
    if (tmp_path / "data" / "redis").exists():
        embedded_server.stop(tmp_path / "data")
