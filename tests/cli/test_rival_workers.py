"""`run` beside a live worker of the same checkout."""

from contextlib import chdir
from pathlib import Path

from support.programs import taskloom, taskloom_json, worker, write_plan
from support.repositories import repository
from support.store import job, plan
from taskloom_core.store.embedded import embedded_server

WHO = "from taskloom import handler\n@handler\ndef who():\n    return {!r}"


def test_run_is_refused_only_while_another_worker_has_other_code_under_its_handlers_name(tmp_path):
    files = {"one.py": WHO.format("one"), "other.py": WHO.format("other"), "same.py": "from one import who"}
    with chdir(repository("main", files)):
        run = ("run", write_plan(plan(job("who"))), "--handlers")
        try:
            taskloom("server", "url")  # so that the server is not the worker's child
            with worker(handlers="one.py"):
                refusal = taskloom(*run, "other.py", code=2).stderr
                assert all(str(Path(name).resolve()) in refusal for name in ("one.py", "other.py"))
                same = taskloom_json(*run, "same.py")
                assert (same["groupId"], same["mainTask"]["result"]) == ("g1", ["one"])
                assert taskloom_json(*run, "other.py", "--workspace", "apart")["mainTask"]["result"] == ["other"]
            assert taskloom_json(*run, "other.py")["mainTask"]["result"] == ["other"]
        finally:
            embedded_server.stop(tmp_path / "data")
