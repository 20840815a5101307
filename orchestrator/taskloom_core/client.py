"""The library, for code that blocks. Whatever the `tasks` toolset does, it does through this class."""

from typing import Self

from taskloom_core.claiming.client_presence import Client
from taskloom_core.memory.store import Memories
from taskloom_core.model.field_types import Via
from taskloom_core.operations import Operations
from taskloom_core.projects.places import Place
from taskloom_core.projects.settings import Settings
from taskloom_core.store.connection import Server
from taskloom_core.store.engine import Engine, blocking
from taskloom_core.store.event_feed import Feed


class Orchestrator:
    """One user's view of one workspace. Safe to share between threads. Each method is described in `Operations`.

    A write that takes a `request_id` can be repeated with the same one for ten minutes, without repeating its effect.
    """

    def __init__(
        self,
        engine: Engine,
        user: str,
        client: Client | None = None,
        *,
        most_bytes: int | None = None,
        via: Via = "library",
    ) -> None:
        self.engine, self.workspace, self.user, self.client = engine, engine.workspace, user, client
        self.operations = Operations(engine.store, user, client, most_bytes, via)
        self.memories = Memories(engine)

    @classmethod
    def connect(cls, url: str | None = None, *, workspace: str | None = None, user: str | None = None) -> Self:
        """Connect to the Redis at `url`. What is not given comes from the settings."""
        return cls.from_settings(Settings.load(redis_url=url, workspace=workspace, user=user))

    @classmethod
    def from_settings(cls, settings: Settings, *, via: Via = "library") -> Self:
        return cls(Engine(Server.open(settings), settings.workspace, place=Place.of(settings)), settings.user, via=via)

    def close(self) -> None:
        self.engine.server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def feed(self) -> Feed:
        """The workspace's events from now on."""
        return Feed(self.engine)

    submit = blocking(Operations.submit)
    add = blocking(Operations.add)
    add_subtasks = blocking(Operations.add_subtasks)
    get = blocking(Operations.get)
    results = blocking(Operations.results)
    result_beginning = blocking(Operations.result_beginning)
    result_part = blocking(Operations.result_part)
    fill_params = blocking(Operations.fill_params)
    rows = blocking(Operations.rows)
    list = blocking(Operations.list)
    cards = blocking(Operations.cards)
    failures = blocking(Operations.failures)
    ready = blocking(Operations.ready)
    status = blocking(Operations.status)
    progress = blocking(Operations.progress)
    graph = blocking(Operations.graph)
    digest = blocking(Operations.digest)
    overview = blocking(Operations.overview)
    handlers = blocking(Operations.handlers)
    workers = blocking(Operations.workers)
    is_offered = blocking(Operations.is_offered)
    why_unserved = blocking(Operations.why_unserved)
    wait = blocking(Operations.wait)
    update = blocking(Operations.update)
    set_state = blocking(Operations.set_state)
    start = blocking(Operations.start)
    complete = blocking(Operations.complete)
    fail = blocking(Operations.fail)
    cancel = blocking(Operations.cancel)
    retry = blocking(Operations.retry)
    verify = blocking(Operations.verify)
    reset = blocking(Operations.reset)
    delete = blocking(Operations.delete)
    claim = blocking(Operations.claim)
    resume = blocking(Operations.resume)
    upgrade_notice = blocking(Operations.upgrade_notice)
    with_ids = blocking(Operations.with_ids)
    errors = blocking(Operations.errors)
    results_that_fit = blocking(Operations.results_that_fit)
    skip = blocking(Operations.skip)
    ask = blocking(Operations.ask)
    answer = blocking(Operations.answer)
    inbox = blocking(Operations.inbox)
    signal = blocking(Operations.signal)
    set_schedule = blocking(Operations.set_schedule)
    schedules = blocking(Operations.schedules)
    delete_schedule = blocking(Operations.delete_schedule)
    run_schedule = blocking(Operations.run_schedule)
    results_within = blocking(Operations.results_within)
