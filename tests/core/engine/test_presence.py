from support.servers import RedisServer
from support.waiting import until
from taskloom import Orchestrator
from taskloom_core.claiming import client_presence
from taskloom_core.claiming.client_presence import Client, Presence


def new_gateway():
    return Client.of_gateway("ada", inside_task=False)


def test_a_gateway_that_has_left_is_gone_at_once_even_while_others_recover(tasks):
    engine, left, silent, token = tasks.engine, new_gateway(), new_gateway(), Client.of_token("a")
    ids = [left.id, silent.id, token.id]
    with Presence(engine, left):
        assert client_presence.live(engine, ids, None) == {left.id}
    assert client_presence.live(engine, ids, token) == {token.id}
    assert client_presence.live(engine, ids, new_gateway()) == {silent.id}  # the asker's own key has expired too
    client_presence.note_call(engine, token)
    assert client_presence.live(engine, ids, None) == {token.id}


def test_a_restart_of_redis_makes_nobody_gone_and_a_full_redis_fails_no_call(tmp_path, monkeypatch):
    with RedisServer(tmp_path / "redis", "--appendonly", "no") as server:  # so keys are lost, as in a long outage
        monkeypatch.setenv("TASKLOOM_REDIS_URL", server.url)
        there, killed = new_gateway(), new_gateway()
        with Orchestrator.connect() as tasks, Presence(tasks.engine, there):
            server.kill()
            server.start()
            assert client_presence.live(tasks.engine, [there.id, killed.id], None) == {there.id}
            until(server.client.pubsub_channels)

            server.client.config_set("maxmemory", 1)
            client_presence.note_call(tasks.engine, Client.of_token("a"))
            assert client_presence.live(tasks.engine, [there.id], None) == {there.id}
