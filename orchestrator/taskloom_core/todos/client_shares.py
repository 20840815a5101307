"""One client's share of a private space, which all of a user's clients keep their work in.

An item belongs to the client that added it, and each client has a focus. A client that has not yet changed the space is
new, and takes up the list and the focus of one gone client. It does so even when it only looks, so that two can't both
be shown the same work as theirs. Unless it is certainly that client's restart, the work is only held for it until it
looks, so it can neither erase what it has not seen nor reach that with an id of its own. Even then each todo is only
lent until the client names it, and goes back if the client replaces its list without it. An item with no owner, such as
one from the board or an import, is in every share until a client takes it.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from taskloom_core.claiming import client_presence
from taskloom_core.claiming.client_presence import Client
from taskloom_core.model.errors import ConflictError, NotFoundError, StoreError
from taskloom_core.todos.client_succession import Predecessor, Succession
from taskloom_core.todos.private_lists import Item, Outline, Space, usable_labels

T = TypeVar("T")

_NO_CLIENT = ""  # the owner of what callers with no client add, and their key in `Outline.foci`
_HELD = "+"  # after a client's id, it is the owner of the work that is held for that client


def _client_of(owner: str) -> str:
    return owner.removesuffix(_HELD)


def _owners(outline: Outline) -> list[str]:
    """Those with work in it. The latest to move its focus comes last."""
    with_focus = [owner for owner, focus in outline.foci.items() if focus]
    return [*dict.fromkeys(item.owner for item in outline if item.owner not in with_focus), *with_focus]


class Share:
    """An outline as one caller sees it."""

    def __init__(self, space: Space, outline: Outline, client: Client | None) -> None:
        self.outline, self.client, self._space = outline, client, space
        self._me = client.id if client else _NO_CLIENT
        self._inside_task = bool(client and client.inside_task)
        if outline.focus and outline.focus not in outline.foci.values():  # imported, or stored before there were foci
            outline.foci[_NO_CLIENT] = outline.focus

    @cached_property
    def _live_others(self) -> set[str]:
        others = {*(item.owner for item in self.outline), *self.outline.foci} - {self._me, _NO_CLIENT}
        live = client_presence.live(self._space.engine, map(_client_of, others), self.client)
        return {owner for owner in others if _client_of(owner) in live}

    @cached_property
    def _succession(self) -> Succession:
        return Succession(self._space.engine, self._space.user, self.client)

    def has(self, item: Item) -> bool:
        if not self.client:
            return not self.is_another_clients(item)
        return item.owner == self._me or not (item.owner or self._inside_task)

    @property
    def items(self) -> list[Item]:
        return [item for item in self.outline if self.has(item)]

    def is_another_clients(self, item: Item) -> bool:
        """Whether it belongs to another client that is still there."""
        return item.owner not in (self._me, _NO_CLIENT) and item.owner in self._live_others

    def is_another_clients_focus(self, item: Item) -> bool:
        return any(
            focus == item.number and client != self._me and client in self._live_others
            for client, focus in self.outline.foci.items()
        )

    def may_move_to(self, item: Item) -> bool:
        """Whether the focus may go there without being asked to."""
        is_free = self.has(item) or not (
            self._inside_task or self.is_another_clients(item) or self._succession.may_restart(_client_of(item.owner))
        )
        return is_free and not self.is_another_clients_focus(item)

    @property
    def focus(self) -> int | None:
        return self.outline.foci.get(self._me)

    def focus_on(self, item: Item | None) -> None:
        """With a gone client's task comes the rest of its work."""
        if item and item.owner not in (self._me, _NO_CLIENT) and not self.is_another_clients(item):
            self._take_from(item.owner)
        self.outline.foci.pop(self._me, None)  # so that the latest to move comes last
        self.outline.foci[self._me] = item.number if item else None
        if item:
            self.keep(item)

    def keep(self, item: Item) -> Item:
        """Own it, if nobody does."""
        item.owner = item.owner or self._me
        return self.accept(item)

    def accept(self, item: Item) -> Item:
        """The client has named it, so it is no longer only lent."""
        if item.owner == self._me:
            item.lender = ""
        return item

    def give_back(self, items: Iterable[Item]) -> int:
        """Leave those of them that are only lent for another new client to take up. Returns how many."""
        lent = [item for item in items if item.lender and self.client and item.owner == self._me]
        for lender in {item.lender for item in lent}:
            client_presence.end_reservation(self._space.engine, lender)
        for item in lent:
            item.owner, item.lender = item.lender, ""
        for outdated in ("_labelled", "_live_others") if lent else ():
            self.__dict__.pop(outdated, None)
        return len(lent)

    def add(self, title: str, **details: object) -> Item:
        item = self.outline.add(title, owner=self._me, **details)
        if item.label:
            self._labelled[item.label] = item
        return item

    @cached_property
    def _labelled(self) -> dict[str, Item]:
        return usable_labels(self.items) | usable_labels([item for item in self.outline if item.owner == self._me])

    def id_of(self, item: Item) -> str:
        """The id that this caller chose for it, even if another client chose the same. Else its id in the outline."""
        return item.label if item.label and self._labelled.get(item.label) is item else item.id

    def find(self, item_id: str) -> Item | None:
        """Only within the share."""
        found = (self._labelled.get(item_id), self.outline.find(item_id), self.outline.find_by_number(item_id))
        return next((item for item in found if item and item.number in self.outline.items and self.has(item)), None)

    def get(self, item_id: str) -> Item:
        if item := self.find(item_id):
            return item
        if self.outline.find(item_id):
            raise ConflictError(f'"{item_id}" is on another client\'s list. List your own todos to see their ids.')
        raise NotFoundError(f'You have no item "{item_id}". List them to see their ids.')

    def get_any(self, item_id: str) -> Item:
        """For a caller that is shown the whole outline."""
        item = self.outline.find(item_id)
        return item if item and item.id == item_id else self.find(item_id) or self.outline.get(item_id)

    @property
    def is_new(self) -> bool:
        return bool(self.client) and not self._inside_task and self._me not in self.outline.foci

    @property
    def needs_predecessor(self) -> bool:
        return self.is_new and self._me + _HELD not in self.outline.foci

    def inherit(self, predecessor: Predecessor, *, is_shown: bool) -> None:
        """Hold its work for this client, or own it at once if this is its restart.

        Work that `is_shown` is held in any case, since `take_up` gives it, with whatever else is free.
        """
        if not self.needs_predecessor:
            return
        heir, gone = self._me + _HELD, predecessor.id
        owner = gone if gone in _owners(self.outline) else gone + _HELD
        for item in self.outline:
            if item.owner == owner:
                item.owner = heir
                if self._space.kind == "list" and not predecessor.is_certain:
                    item.lender = item.lender or gone
        self._forget_idle_clients()
        focus = self.outline.foci[heir] = self.outline.foci.pop(owner, None)
        if predecessor.is_certain and not is_shown:
            self._take_from(heir)
            self.outline.foci[self._me] = focus

    def take_up(self, *, is_looking: bool) -> bool:
        """Take what is held for a new client, what is forsaken and what has no owner. Whether there was anything."""
        if not self.client:
            return self._take_latest_focus()
        if not self.is_new:
            return False
        foci, owners = self.outline.foci, _owners(self.outline)
        sources = [_NO_CLIENT] if _NO_CLIENT in owners else []
        if is_looking:
            gone = [owner for owner in owners if owner not in {self._me, _NO_CLIENT, *self._live_others}]
            held = [self._me + _HELD] if self._me + _HELD in foci else []
            sources = held + sources + [owner for owner in gone if self._succession.is_forsaken(_client_of(owner))]
        focus = next(filter(None, map(foci.get, sources)), None)
        for owner in sources:
            self._take_from(owner)
        if focus:
            foci[self._me] = focus
        return bool(sources)

    def _take_latest_focus(self) -> bool:
        """For a caller that is no client."""
        if self.focus or self._space.kind == "list":
            return False
        for owner, focus in reversed(self.outline.foci.items()):
            if focus and owner not in self._live_others and not self._succession.has_just_left(_client_of(owner)):
                self._take_from(owner)
                self.outline.foci[self._me] = focus
                return True
        return False

    def _take_from(self, owner: str) -> None:
        """The ids that this client already uses keep their meanings."""
        taken = [item for item in self.outline if item.owner == owner]
        usable = usable_labels([item for item in self.outline if item.owner in (owner, self._me)])
        for item in taken:
            item.owner, item.label = self._me, item.label if item.label in usable else None
        self.outline.foci.pop(owner, None)

    def _forget_idle_clients(self) -> None:
        """Those that have gone, and have no focus."""
        foci = self.outline.foci
        self.outline.foci = {client: focus for client, focus in foci.items() if focus or client in self._live_others}

    def settle(self, *, arrived: bool) -> None:
        """Make the outline ready to be stored. A client that has `arrived` is no longer new."""
        outline = self.outline
        if arrived and self.client and self._me not in outline.foci:
            self._forget_idle_clients()
            outline.foci[self._me] = None
        for client, focus in outline.foci.items():
            if focus and (focus not in outline.items or outline.items[focus].archived):
                outline.foci[client] = None
        outline.focus = next(filter(None, reversed(outline.foci.values())), None)


class _NewClientError(Exception):
    """Stops a revision, because what the client inherits has to be stored first, in both spaces."""


class SharedSpace:
    """A `Space` that is read and revised as one caller's share."""

    def __init__(self, space: Space, client: Client | None, *, takes_up: bool = True) -> None:
        self._space, self._client, self._takes_up = space, client, takes_up
        if client:
            client_presence.note_call(space.engine, client)

    def _share(self, space: Space) -> Share:
        return Share(space, space.read(), self._client)

    def read(self) -> Share:
        share = self._share(self._space)
        if not self._takes_up:
            return share
        with suppress(StoreError):  # a full store can still be read
            has_inherited = share.needs_predecessor and self._inherit(share, is_looking=True)
            if has_inherited or (share.take_up(is_looking=True) and self._client):
                return self._revise(lambda stored: stored, is_looking=True)
        return share

    def revise(self, change: Callable[[Share], T]) -> T:
        with suppress(_NewClientError):
            return self._revise(change, stops_if_new=True)
        self._inherit(self._share(self._space), is_looking=False)
        return self._revise(change)

    def _revise(self, change: Callable[[Share], T], *, is_looking: bool = False, stops_if_new: bool = False) -> T:
        def change_share(outline: Outline) -> T:
            share = Share(self._space, outline, self._client)
            if self._takes_up:
                if stops_if_new and share.needs_predecessor:
                    raise _NewClientError
                share.take_up(is_looking=is_looking)
            reply = change(share)
            share.settle(arrived=self._takes_up)
            return reply

        return self._space.revise(change_share)

    def _inherit(self, share: Share, *, is_looking: bool) -> bool:
        """Choose a gone client, and give this one its work in both spaces. Whether there was one."""
        assert self._client
        engine, sibling = self._space.engine, self._share(self._space.sibling)
        outlines = [one.outline for one in (share, sibling) if one.needs_predecessor]
        owners = dict.fromkeys(_client_of(owner) for outline in outlines for owner in _owners(outline) if owner)
        live = client_presence.live(engine, owners, self._client)
        if not (gone := [owner for owner in owners if owner not in live]):
            return False
        settled = {_client_of(owner) for one in (share, sibling) for owner in one.outline.foci}
        unfinished = {_client_of(item.owner) for outline in outlines for item in outline if item.is_open}
        succession = Succession(engine, self._space.user, self._client)
        while (predecessor := succession.choose(gone, unfinished, settled)) and (predecessor.is_certain or is_looking):
            if client_presence.reserve(engine, predecessor.id, self._client):
                for space in (self._space, self._space.sibling):
                    self._hand_over(space, predecessor, is_shown=is_looking and space is self._space)
                return True
            if not is_looking:
                break
            gone.remove(predecessor.id)
        return False

    def _hand_over(self, space: Space, predecessor: Predecessor, *, is_shown: bool) -> None:
        def change(outline: Outline) -> None:
            share = Share(space, outline, self._client)
            share.inherit(predecessor, is_shown=is_shown)
            share.settle(arrived=False)

        space.revise(change)
