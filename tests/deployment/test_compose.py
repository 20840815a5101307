"""docker-compose.yml, with no Docker engine: Compose reads the file, and its commands run as processes."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from support.clients import web_client
from support.programs import BIN, ROOT, running, taskloom
from support.servers import free_port
from support.waiting import until

pytestmark = pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not on PATH")


def config(**variables):
    command = [
        "docker-compose",
        "--env-file",
        os.devnull,
        "-f",
        ROOT / "docker-compose.yml",
        "config",
        "--format",
        "json",
    ]
    return subprocess.run(command, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True)


def is_healthy(kind, *check, env):
    return subprocess.run(check, shell=kind == "CMD-SHELL", env=env, capture_output=True).returncode == 0


def test_there_is_no_default_secret_no_public_port_and_no_root():
    assert "Set REDIS_PASSWORD" in config().stderr
    services = json.loads(config(REDIS_PASSWORD="x").stdout)["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    assert re.findall(r"^USER (\w+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE) == ["taskloom"]


def test_containers_run_as_the_projects_owner_with_a_name_and_a_home():
    def users(**variables):
        services = json.loads(config(REDIS_PASSWORD="x", **variables).stdout)["services"]
        return {service["user"] for service in services.values() if "build" in service}

    assert (users(), users(TASKLOOM_UID="501", TASKLOOM_GID="20")) == ({"1000:1000"}, {"501:20"})
    dockerfile = (ROOT / "Dockerfile").read_text()
    home = re.search(r"^ENV HOME=(\S+) USER=\w+$", dockerfile, re.MULTILINE)[1]
    assert f"chmod 1777 {home}\n" in dockerfile


def seconds(duration):
    return sum(int(count) * {"h": 3600, "m": 60, "s": 1}[unit] for count, unit in re.findall(r"(\d+)(\w)", duration))


def test_redis_has_time_to_load_and_a_worker_gives_tasks_back_before_it_is_killed():
    services = json.loads(config(REDIS_PASSWORD="x").stdout)["services"]
    assert seconds(services["redis"]["healthcheck"]["start_period"]) >= 600
    command = services["worker"]["command"]
    assert 0 < int(command[command.index("--grace") + 1]) <= seconds(services["worker"]["stop_grace_period"]) - 15


def test_its_services_become_healthy_and_run_a_plan():
    text = config(REDIS_PASSWORD="0123abcd").stdout
    moved = {"6379": free_port(), "8765": (port := free_port()), "@redis:": "@127.0.0.1:", '"0.0.0.0"': '"127.0.0.1"'}
    services = json.loads(re.sub("|".join(map(re.escape, moved)), lambda found: str(moved[found[0]]), text))["services"]
    services["redis"]["command"] += ["--bind", "127.0.0.1"]
    with ExitStack() as stack:
        for name in ("redis", "gateway", "worker", "worker"):
            service = services[name]
            env = os.environ | service["environment"] | {"PATH": f"{BIN}:{os.environ['PATH']}"}
            cwd = service["volumes"][0]["source"] if name == "worker" else None
            command = ["taskloom"] * ("build" in service) + service["command"]
            stack.enter_context(running(*command, log=f"{name}.log", env=env, cwd=cwd))
            until(partial(is_healthy, *service["healthcheck"]["test"], env=env))
        taskloom("run", ROOT / "examples/quickstart/plan.yaml", "--workers", 0, env=env)
        with web_client(f"http://127.0.0.1:{port}") as web:
            web.get(re.search(r"http\S+signin\S+", Path("gateway.log").read_text())[0])
            assert 'taskloom_tasks{state="completed",workspace="default"} 6.0' in web.get("/metrics").text
