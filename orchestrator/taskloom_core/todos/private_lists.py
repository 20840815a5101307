"""A user's private list or focus stack: items in a space of their own, each perhaps under another."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, Literal, Self, TypeVar
from weakref import WeakValueDictionary

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import PydanticSerializationError, to_json

from taskloom_core.model import limits
from taskloom_core.model.errors import CycleError, InvalidInputError, NotFoundError
from taskloom_core.model.inputs import Description, Name, Priority, Tags, Title
from taskloom_core.model.parsing import loose_number
from taskloom_core.store.engine import Engine
from taskloom_core.todos import private_store

T = TypeVar("T")
Kind = Literal["list", "focus"]
Status = Literal["pending", "in_progress", "completed", "cancelled"]

_TEXT_FIELDS = ("title", "body", "tags", "active_form")
_turns, _turns_lock = WeakValueDictionary[str, threading.Semaphore](), threading.Lock()


class Item(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    number: int = Field(ge=1, lt=10**12)
    title: Title
    status: Status = "pending"
    body: Description | None = None
    priority: Priority = "medium"
    tags: Tags = []
    created_at: datetime
    completed_at: datetime | None = None
    label: Name | None = None  # an id that the caller chose
    parent: int | None = None
    rank: int = 0
    active_form: Title | None = None
    step_id: Name | None = None
    archived: bool = False
    # These three are never exported.
    owner: str = Field("", exclude=True)  # a client's id
    lender: str = Field("", exclude=True)  # the gone client that it came from, while its owner may be the wrong heir
    label_clashes: bool = Field(False, exclude=True)  # another item in the outline goes by the same id

    @property
    def id(self) -> str:
        return self.label if self.label and not self.label_clashes else f"t{self.number}"

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "in_progress") and not self.archived

    def set_status(self, status: Status) -> Self:
        if status != self.status:
            self.status, self.completed_at = status, _now() if status == "completed" else None
        return self


def _now() -> datetime:
    return _as_stored(datetime.now(UTC))


def _as_stored(moment: datetime) -> datetime:
    """In UTC and whole milliseconds, like a task's times. A time with no zone is taken as UTC."""
    moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def usable_labels(items: list[Item]) -> dict[str, Item]:
    """The labels that can mean only one of these items. The other items go by their numbers."""
    uses = Counter(item.label for item in items)
    usable = {item.label: item for item in items if item.label and uses[item.label] == 1}
    numbered = [item for item in items if item.label not in usable]
    while usable and numbered:
        if displaced := usable.pop(f"t{numbered.pop().number}", None):
            numbered.append(displaced)
    return usable


class Outline:
    """A space as it was read. Change it freely inside `Space.revise`."""

    def __init__(self, items: list[Item], last_number: int, focus: int | None, foci: dict[str, int | None]) -> None:
        self.items = {item.number: item for item in sorted(items, key=lambda item: (item.rank, item.number))}
        self.last_number = last_number
        self.foci = foci  # each known client's focus, in the order in which they last moved
        self.focus = focus  # the latest of those
        self._last_rank = max((item.rank for item in items), default=0)
        self._labelled = {item.label: item for item in items if item.label}
        usable = usable_labels(items)
        for item in items:
            if item.label and item.label not in usable:
                item.label_clashes = True

    def __iter__(self) -> Iterator[Item]:
        return iter(list(self.items.values()))

    def find(self, item_id: str) -> Item | None:
        item = self._labelled.get(item_id)
        if item and not item.label_clashes:
            return item if item.number in self.items else None
        numbered = self.find_by_number(item_id)
        # A "1" that two clients chose means neither's item, and does not mean t1.
        return numbered if numbered and (not item or numbered.id == item_id) else None

    def find_by_number(self, item_id: str) -> Item | None:
        item = self.items.get(int(loose_number(item_id) or 0))
        return item if item and (not item.label or item.id == item_id) else None

    def get(self, item_id: str) -> Item:
        if not (item := self.find(item_id)):
            raise NotFoundError(f'You have no item "{item_id}". List them to see their ids.')
        return item

    def add(self, title: str, **details: Any) -> Item:
        self.last_number, self._last_rank = self.last_number + 1, self._last_rank + 1
        while f"t{self.last_number}" in self._labelled:
            self.last_number += 1
        given = {"created_at": _now(), "rank": self._last_rank} | {
            name: value for name, value in details.items() if value
        }
        item = self.items[self.last_number] = Item(number=self.last_number, title=title, **given)
        if item.label:
            self._labelled[item.label] = item
        return item

    def remove(self, doomed: list[Item]) -> list[Item]:
        """Their children go to the top level."""
        for item in doomed:
            del self.items[item.number]
        for item in self:
            item.parent = item.parent if item.parent in self.items else None
        return doomed

    def make_room(self) -> None:
        """Past the limit, the oldest of the archived items go."""
        if (excess := len(self.items) - limits.OUTLINE_ITEMS) > 0:
            self.remove([item for item in self if item.archived][:excess])

    def ancestors(self, item: Item) -> list[Item]:
        """From the top down."""
        found: list[Item] = []
        above = item
        while above.parent in self.items:
            found.append(above := self.items[above.parent])
            if above is item:
                raise CycleError(f"{item.id} would be under itself: {' -> '.join(one.id for one in [item, *found])}.")
            if len(found) > limits.DEPTH:
                raise InvalidInputError(f"Items can be nested at most {limits.DEPTH} deep, and not in a circle.")
        return found[::-1]

    def tree(self, top: Item | None = None) -> Iterator[tuple[int, Item]]:
        """Each item under `top` with its depth, parents before their children."""
        children: dict[int | None, list[Item]] = {}
        for item in self:
            children.setdefault(item.parent, []).append(item)
        waiting = [(0, item) for item in reversed(children.get(top.number if top else None, []))]
        while waiting:
            depth, item = waiting.pop()
            yield depth, item
            waiting += [(depth + 1, child) for child in reversed(children.get(item.number, []))]


def _encode(item: Item) -> bytes:
    fields = item.model_dump(exclude_defaults=True) | {
        "body": item.body or None,
        "tags": list(dict.fromkeys(item.tags)),
        "created_at": _as_stored(item.created_at),
        "completed_at": _as_stored(item.completed_at or _now()) if item.status == "completed" else None,
        "owner": item.owner,
        "lender": item.lender,
    }
    try:
        return to_json({name: value for name, value in fields.items() if value})
    except PydanticSerializationError as error:
        raise InvalidInputError(f"Some text is not valid Unicode: {error}") from None


def _has_new_text(item: Item, before: Item | None) -> bool:
    """Only this is refused by a full store, so that work can still be finished, handed over and removed."""
    return not before or any(getattr(item, name) != getattr(before, name) for name in _TEXT_FIELDS)


class Space:
    def __init__(self, workspace: Engine, user: str, kind: Kind) -> None:
        self.engine, self.user, self.kind = workspace, user, kind
        self.name = f"@{kind}-{user.encode().hex()}"  # also the topic under which its changes are announced

    @classmethod
    def every(cls, workspace: Engine) -> list["Space"]:
        names: list[Any] = [name[1:].split("-") for name in private_store.names(workspace)]
        return [cls(workspace, bytes.fromhex(user).decode(), kind) for kind, user in names]

    @property
    def sibling(self) -> "Space":
        """The same user's other space."""
        return Space(self.engine, self.user, "focus" if self.kind == "list" else "list")

    def _read(self) -> tuple[str, Outline]:
        stored = private_store.read(self.engine, self.name)
        return stored.version, Outline([Item.model_validate_json(text) for text in stored.items], *stored.header)

    def read(self) -> Outline:
        return self._read()[1]

    def revise(self, change: Callable[[Outline], T]) -> T:
        """Store whatever `change` does to the outline, all at once. It is called again if another writer came first."""
        with _turns_lock:
            turn = _turns.setdefault(self.engine.prefix + self.name, threading.Semaphore())
        with turn:  # this process's writers queue up, rather than each making the others read again
            return self._revise(change)

    def _revise(self, change: Callable[[Outline], T]) -> T:
        while True:
            version, outline = self._read()
            before, focus = {item.number: item.model_copy() for item in outline}, outline.focus
            foci = list(outline.foci.items())  # their order matters
            reply = change(outline)
            outline.make_room()
            if len(outline.items) > limits.OUTLINE_ITEMS:
                raise InvalidInputError(
                    f"A private {self.kind} holds at most {limits.OUTLINE_ITEMS:,} items. Remove some."
                )
            changed = [item for item in outline if item != before.get(item.number)]
            if any(item.parent != (before[item.number].parent if item.number in before else None) for item in changed):
                for item in outline:
                    outline.ancestors(item)
            removed = before.keys() - outline.items.keys()
            if not changed and not removed and focus == outline.focus and foci == list(outline.foci.items()):
                return reply
            header = private_store.Header(outline.last_number, outline.focus, outline.foci)
            texts = {item.number: _encode(item) for item in changed}
            needs_room = any(_has_new_text(item, before.get(item.number)) for item in changed)
            if private_store.write(self.engine, self.name, version, header, texts, removed, needs_room=needs_room):
                return reply


def checklist(outline: Outline, ids: dict[int, str] | None = None) -> str:
    """The open items as Markdown, each under its nearest open ancestor. With `ids`, only those, and by those ids."""
    ids = {item.number: item.id for item in outline} if ids is None else ids
    shown, lines = {number for number in ids if outline.items[number].is_open}, []
    for _, item in outline.tree():
        if item.number in shown:
            indent = "  " * sum(above.number in shown for above in outline.ancestors(item))
            doing = " (in progress)" * (item.status == "in_progress")
            title, item_id = " ".join(item.title.split()), " ".join(ids[item.number].split())
            lines.append(f"{indent}- [ ] {title}{doing} [id: {item_id}]")
    return "\n".join(["# Current todos", *lines]) if lines else ""
