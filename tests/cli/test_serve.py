import sys

from support.programs import running

SERVE_NOTHING = """
import uvicorn
from taskloom.cli.main import main
from taskloom_core.store.connection import Server

async def stop_at_once(*_):
    pass

opened, open_server = [], Server.open
Server.open = lambda settings: opened.append(settings) or open_server(settings)
uvicorn.Server.serve = stop_at_once
main(["serve", "--port", "0"], standalone_mode=False)
raise SystemExit(100 + len(opened))
"""


def test_serve_opens_redis_once(server):
    with running(sys.executable, "-c", SERVE_NOTHING) as process:
        assert process.wait(60) == 101
