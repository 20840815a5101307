import os
import re
import signal
import sys
from pathlib import Path

import pytest

from support.programs import ROOT, is_alive, running, worker
from support.servers import free_port
from support.store import finish, job
from support.waiting import until
from taskloom import InvalidInputError
from taskloom_core.projects.settings import Settings
from taskloom_workers.handlers.outcomes import HandlerError, ReportedFailureError
from taskloom_workers.handlers.registry import connected, load

SERVER = str(ROOT / "tests/support/tool_server.py")
ADD = job("tools.add", {"a": 1, "b": 2})


def test_a_stdio_servers_tools_are_handlers_over_one_connection_that_comes_back(tasks, monkeypatch):
    monkeypatch.setenv("MY_KEY", "k1")
    Path("taskloom.toml").write_text(f"""
        [mcp_servers.tools]
        command = {sys.executable!r}
        args = [{SERVER!r}]
        env = {{KEY = "${{MY_KEY}}"}}
        allow = ["add", "refuse", "die", "var*"]
    """)
    with worker(handlers=None):
        until(tasks.handlers)
        handlers = {handler.name: handler for handler in tasks.handlers()}
        assert list(handlers) == ["tools.add", "tools.die", "tools.refuse", "tools.variables"]
        assert (handlers["tools.add"].kind, handlers["tools.add"].description) == ("mcp", "Add two numbers.")
        with pytest.raises(InvalidInputError, match='"b" is a required'):
            finish(tasks, job("tools.add", {"a": 1}))

        first, second, refused, variables = finish(tasks, ADD, ADD, job("tools.refuse"), job("tools.variables"))
        assert len(refused.history) == 1
        assert first.result == second.result == {"sum": 3, "pid": first.result["pid"]}
        assert refused.state == "failed"
        assert "not today" in refused.execution_status.last_error
        assert variables.result["KEY"] == "k1"
        assert "TASKLOOM_REDIS_URL" not in variables.result

        [died] = finish(tasks, job("tools.die", maxAttempts=1))
        assert 'The MCP server "tools" did not finish die' in died.execution_status.last_error
        [third] = finish(tasks, ADD)
        assert (third.result["sum"], third.execution_status.attempts) == (3, 1)
        os.kill(third.result["pid"], signal.SIGKILL)
        until(lambda: not is_alive(third.result["pid"]))
        assert finish(tasks, ADD)[0].result["sum"] == 3


def test_an_http_server_is_offered_once_it_is_up_and_again_after_a_restart(tasks):
    port = free_port()
    Path("taskloom.toml").write_text(f'[mcp_servers.tools]\nurl = "http://127.0.0.1:{port}/mcp"')
    with worker() as process:
        assert 'Can\'t reach the MCP server "tools"' in process.log.read_text()
        for _ in range(2):
            with running(sys.executable, SERVER, port) as server:
                [task] = finish(tasks, job("tools.add", {"a": 1, "b": 2}, maxAttempts=10))
                assert task.result == {"sum": 3, "pid": server.pid}


def test_a_server_that_cannot_start_is_named_and_the_worker_carries_on(tasks):
    Path("taskloom.toml").write_text('[mcp_servers.tools]\ncommand = "no-such-program"')
    with worker() as process:
        assert finish(tasks, job("step", {"i": 1}))[0].completed
        assert re.search(r"no-such-program: (not found|No such file)", process.log.read_text())


def test_a_wedged_server_is_replaced_and_none_outlives_the_worker(tasks):
    Path("taskloom.toml").write_text(f"[mcp_servers.tools]\ncommand = {sys.executable!r}\nargs = [{SERVER!r}]")
    wedge = job("tools.wedge", timeoutSeconds=0.3, maxAttempts=1)
    with worker(handlers=None):
        [before], _, [after], _ = (finish(tasks, subtask) for subtask in (ADD, wedge, ADD, wedge))
        assert not is_alive(before.result["pid"])
        assert is_alive(after.result["pid"])
    until(lambda: not is_alive(after.result["pid"]))


def use_changing_server(generation, more=""):
    arguments = [str(ROOT / "tests/support/changing_server.py"), generation]
    Path("taskloom.toml").write_text(f"[mcp_servers.s]\ncommand = {sys.executable!r}\nargs = {arguments!r}\n{more}")


@pytest.mark.parametrize("generation", ["handshake", "stateless"])
def test_tools_are_read_from_every_page_and_followed_as_they_change(tasks, generation):
    def offered():
        return {handler.name[2:]: handler.description for handler in tasks.handlers() if handler.live_workers}

    use_changing_server(generation)
    lasting = dict.fromkeys(["answer", "reject", "look", "put"])
    with worker(handlers=None):
        until(lambda: offered() == lasting | {"change": "Before", "old": None})
        assert finish(tasks, job("s.change"))[0].completed
        until(lambda: offered() == lasting | {"change": "After", "new": None})
        assert finish(tasks, job("s.new"))[0].result == "new"


def test_content_that_is_not_text_is_kept_or_named(tasks):
    use_changing_server("stateless")
    with worker(handlers=None):
        kept, structured, large, failed = finish(
            tasks,
            job("s.answer", {"images": [8]}),
            job("s.answer", {"images": [8], "structuredContent": {"n": 1}}),
            job("s.answer", {"images": [2_000_000, 8]}),
            job("s.answer", {"images": [8], "isError": True}, maxAttempts=1),
        )
    text, image = {"type": "text", "text": "answer"}, {"type": "image", "mimeType": "image/png", "data": "A" * 8}
    assert (kept.result, kept.notes) == ([text, image], None)
    assert structured.result == {"n": 1}
    assert large.result == [text, {"type": "text", "text": large.notes[0].text}, image]
    for said in (structured.notes[0].text, large.notes[0].text, failed.execution_status.last_error):
        assert re.search(r"Left out, .*image/png", said)


@pytest.mark.anyio
async def test_a_tools_error_is_final_unless_the_tool_is_safe_to_repeat():
    use_changing_server("handshake", "max_attempts = 5")
    settings = Settings.load()
    async with connected(offer := load(settings), settings.mcp_servers):
        assert offer["s.answer"].max_attempts == 5
        for name, kind in [
            ("answer", ReportedFailureError),
            ("reject", ReportedFailureError),
            ("look", HandlerError),
            ("put", HandlerError),
        ]:
            with pytest.raises(HandlerError, match=name) as failure:
                await offer[f"s.{name}"].call({"isError": True}, None)
            assert type(failure.value) is kind
        offer.set_tools("s", [])
        assert (list(offer), offer["s.old"].name) == ([], "s.old")  # for a task that was claimed just before
