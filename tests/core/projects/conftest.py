import pytest

from orchestrator import embedded


@pytest.fixture(autouse=True)
def _stop_the_embedded_server(tmp_path):
    yield
    if (tmp_path / "data" / "redis").exists():
        embedded.stop(tmp_path / "data")
