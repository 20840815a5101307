"""examples/documents, on real workers and a real Redis, some of which are killed on the way."""

import shutil
import sys
from pathlib import Path

from support.programs import ROOT, running, taskloom, worker
from support.servers import RedisServer
from support.store import jump, problems
from support.waiting import until
from taskloom import Orchestrator


def test_scheduled_runs_come_out_right_although_a_worker_and_redis_are_killed(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/documents", "documents"))

    def api_calls():
        return [line.split() for line in Path("api.log").read_text().splitlines()[1:] if line[:4] in ("acme", "glob")]

    with (
        RedisServer(tmp_path / "redis", "--appendfsync", "always") as server,
        running(sys.executable, "mock_api.py", 0, log="api.log"),
    ):
        monkeypatch.setenv("API_URL", until(lambda: Path("api.log").read_text().strip()))
        monkeypatch.setenv("TASKLOOM_REDIS_URL", server.url)
        with Orchestrator.connect() as tasks, worker(handlers=None) as doomed, worker(handlers=None):
            jump(tasks, 3 * 86_400)  # three ticks of each are owed
            until(lambda: len(api_calls()) >= 3)
            doomed.kill()
            server.kill()
            server.start()
            acme, globex = (one.last_group_id for one in tasks.schedules().schedules)
            for group in (acme, globex):
                assert 'waits for the signal "approved"' in tasks.wait(group, 90).reason
            assert len(list(Path("drafts").iterdir())) == 2

            taskloom("signal", acme, "approved")
            assert tasks.wait(acme, 30, until="done").outcome == "completed"
            jump(tasks, 14_400)
            assert tasks.wait(globex, 30, until="done").outcome == "failed"
            until(lambda: tasks.list(query="Hook", state="completed").tasks)
            runs = [one.main_task.group_id for one in tasks.overview().groups]
            assert (tasks.get(f"{globex}/cleanup").state, problems(tasks)) == ("completed", [])

    # Four more hours may have brought 2 o'clock in Paris, and with it another run for acme.
    assert [name for name in runs if name.startswith("globex")] == [globex]
    lines = Path("uploads/acme.txt").read_text().splitlines()
    expected = ["(left out)" if "\ufffd" in line else " ".join(line.split()[:2]) for line in lines]
    assert [(path.name, path.read_text().splitlines()) for path in Path("published").iterdir()] == [
        ("acme.txt", expected)
    ]
    assert [path.read_text() for path in Path("alerts").iterdir()] == [
        f'{globex} failed: The signal "approved" did not come within 14400 s.\n'
    ]
    assert not list(Path("drafts").glob("*/globex.txt"))
    assert max(int(at_once) for _, at_once, _ in api_calls()) == 3
    assert {status for _, _, status in api_calls()} == {"200", "422", "503"}
