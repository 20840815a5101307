"""Which resources a batch of events has changed."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from urllib.parse import unquote

from mcp.shared.subscriptions import ResourceUpdated, ServerEvent

from taskloom_core import InvalidInputError, NotFoundError
from taskloom_core.model.parsing import task_number
from taskloom_mcp.events.hub import News
from taskloom_mcp.tools.toolset import Call

MOST_URIS = 200


def _matcher(call: Call, uri: str) -> Callable[[News], bool]:
    kind, _, name = uri.removeprefix("todo://").partition("/")
    with suppress(InvalidInputError, NotFoundError):
        if kind == "item":
            change = f" {task_number(name)}:"
            return lambda news: any(change in " " + event.changes for event in news.events)
        if kind == "current":
            topic = call.space("list").name
            return lambda news: topic in news.groups
        if kind == "group":
            main = call.tasks.progress(unquote(name)).main_id
            return lambda news: main in news.groups
    # A group that does not exist yet may come with any event.
    return lambda news: kind in ("list", "group") and any(event.changes for event in news.events)


class Subscription:
    """Some URIs of one caller. It is the bus for the SDK's listen handler."""

    def __init__(self, call: Call, matchers: dict[str, Callable[[News], bool]]) -> None:
        self._hub, self._matchers = call.workspace.hub, matchers

    @classmethod
    async def to(cls, call: Call, uris: Iterable[str]) -> "Subscription":
        wanted = set(uris)
        if len(wanted) > MOST_URIS:
            raise InvalidInputError(f"Subscribe to at most {MOST_URIS} resources, or to todo://list.")
        return cls(call, await call.threads.run(lambda: {uri: _matcher(call, uri) for uri in wanted}))

    def changed_by(self, news: News) -> list[str]:
        return [uri for uri, matches in self._matchers.items() if news.everything or matches(news)]

    def subscribe(self, listener: Callable[[ServerEvent], None]) -> Callable[[], None]:
        def deliver(news: News) -> None:
            for uri in self.changed_by(news):
                listener(ResourceUpdated(uri=uri))

        return self._hub.subscribe(deliver)

    async def publish(self, event: ServerEvent) -> None:
        raise TypeError("Only the engine makes events.")
