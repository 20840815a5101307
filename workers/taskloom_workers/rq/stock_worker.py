"""What a plain `rq worker` calls for a ticket. It runs that under the same supervisor as our workers have."""

from typing import Any
from urllib.parse import quote, urlencode

import redis
from rq import get_current_job

from taskloom_core.claiming.worker_session import handler_of, workspace_of
from taskloom_core.projects.places import Place
from taskloom_core.projects.settings import Settings
from taskloom_core.store.connection import Server
from taskloom_core.store.engine import Engine
from taskloom_workers.handlers.outcomes import HandlerError
from taskloom_workers.supervisor.child_handle import Options
from taskloom_workers.supervisor.supervisor import Supervisor

_FAILED_TICKET_LIFE = 7 * 86_400


def _address(options: dict[str, Any]) -> str:
    host = options.get("host", "localhost")
    return f"{f'[{host}]' if ':' in host else host}:{options.get('port', 6379)}"


def url_of(connection: redis.Redis) -> str:
    """How another process can reach the same server. RQ keeps only the connection."""
    pool = connection.connection_pool
    options, is_secure = pool.connection_kwargs, issubclass(pool.connection_class, redis.SSLConnection)
    user, password = (quote(options.get(name) or "", safe="") for name in ("username", "password"))
    start, login = "rediss" if is_secure else "redis", f"{user}:{password}@" if user or password else ""
    database = options.get("db") or 0
    query = {name: value for name, value in options.items() if name.startswith("ssl_") and isinstance(value, str)}
    if options.get("ssl_check_hostname") is False:
        query["ssl_check_hostname"] = "false"
    if "ssl_cert_reqs" in options and not options["ssl_cert_reqs"]:
        query["ssl_cert_reqs"] = "none"
    if isinstance(pool, redis.SentinelConnectionPool):
        sentinels = [one.connection_pool.connection_kwargs for one in pool.sentinel_manager.sentinels]
        query |= {f"sentinel_{name}": sentinels[0][name] for name in ("username", "password") if sentinels[0].get(name)}
        place = f"{start}+sentinel://{login}{','.join(map(_address, sentinels))}/{quote(pool.service_name)}/{database}"
    elif "path" in options:
        place, query = f"unix://{login}{quote(options['path'])}", {"db": str(database)}
    else:
        place = f"{start}://{login}{_address(options)}/{database}"
    return f"{place}?{urlencode(query)}" if query else place


def run_ticket() -> None:
    """Handlers come from the nearest taskloom.toml, or the file that TASKLOOM_CONFIG names."""
    job = get_current_job()
    assert job, "only an RQ worker calls this"
    job.failure_ttl = _FAILED_TICKET_LIFE
    settings = Settings.load(as_named=True)
    settings.redis_url, settings.workspace = url_of(job.connection), workspace_of(job.id)
    engine = Engine(
        Server(job.connection, settings.redis_url), settings.workspace, patience=0, place=Place.of(settings)
    )
    options = Options(1, None, None, ticket=(job.id, handler_of(job.origin)))
    supervisor = Supervisor(engine, settings, options, None, job.worker_name or "rq")
    supervisor.run()
    if supervisor.has_seen_failure:
        # Without the error itself, since rq-dashboard would render that as HTML.
        raise HandlerError(f"The attempt failed. For the error: taskloom show {job.description}")
