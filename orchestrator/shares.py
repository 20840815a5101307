"""One client's share of a private space, which all of a user's clients keep their work in.

An item belongs to the client that added it, and each client has a focus. A client that has not yet changed the space is
new, and takes up what gone ones left. It does so even when it only looks, so that two can't both be shown the same work
as theirs. An item with no owner, such as one from the board or an import, is in every share until a client takes it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from orchestrator import clients
from orchestrator.clients import Client
from orchestrator.errors import ConflictError, NotFoundError, StoreError
from orchestrator.outlines import Item, Outline, Space, usable_labels

T = TypeVar("T")

_NO_CLIENT = ""  # the owner of what callers with no client add, and their key in `Outline.foci`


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
        return clients.live(self._space.engine, others, self.client)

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
        is_free = self.has(item) or not (self._inside_task or self.is_another_clients(item))
        return is_free and not self.is_another_clients_focus(item)

    @property
    def focus(self) -> int | None:
        return self.outline.foci.get(self._me)

    def focus_on(self, item: Item | None) -> None:
        """With a gone client's task comes the rest of its work."""
        if item and item.owner not in (self._me, _NO_CLIENT) and not self.is_another_clients(item):
            self._take_from({item.owner})
        self.outline.foci.pop(self._me, None)  # so that the latest to move comes last
        self.outline.foci[self._me] = item.number if item else None
        if item:
            self.keep(item)

    def keep(self, item: Item) -> Item:
        """Own it, if nobody does."""
        item.owner = item.owner or self._me
        return item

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

    def take_up(self) -> bool:
        """Take what gone clients left, if this caller is new. Whether there was anything."""
        foci = self.outline.foci
        if self._inside_task or (self._me in foci if self.client else self.focus or self._space.kind == "list"):
            return False
        gone = {*(item.owner for item in self.outline), *foci} - self._live_others - {self._me}
        # A client has one focus. It takes the latest, and the earlier ones wait for other new clients.
        focused = [client for client, focus in foci.items() if focus and client in gone]
        focus = foci[focused.pop()] if focused else None
        took_items = self._take_from(gone - {*focused})
        if focus:
            foci[self._me] = focus
        return took_items or bool(focus)

    def _take_from(self, gone: set[str]) -> bool:
        taken = [item for item in self.outline if item.owner in gone]
        usable = usable_labels([item for item in self.outline if item.owner in gone or item.owner == self._me])
        for item in taken:
            item.owner, item.label = self._me, item.label if item.label in usable else None
        for client in gone:
            self.outline.foci.pop(client, None)
        return bool(taken)

    def settle(self, *, arrived: bool) -> None:
        """Make the outline ready to be stored. A client that has `arrived` is no longer new."""
        outline = self.outline
        if arrived and self.client and self._me not in outline.foci:
            # Gone clients with no focus are forgotten here too, since gateways inside tasks take nothing up.
            kept = {client: focus for client, focus in outline.foci.items() if focus or client in self._live_others}
            outline.foci = kept | {self._me: None}
        for client, focus in outline.foci.items():
            if focus and (focus not in outline.items or outline.items[focus].archived):
                outline.foci[client] = None
        outline.focus = next(filter(None, reversed(outline.foci.values())), None)


class SharedSpace:
    """A `Space` that is read and revised as one caller's share."""

    def __init__(self, space: Space, client: Client | None, *, takes_up: bool = True) -> None:
        self._space, self._client, self._takes_up = space, client, takes_up
        if client:
            clients.note_call(space.engine, client)

    def read(self) -> Share:
        share = Share(self._space, self._space.read(), self._client)
        if self._takes_up and share.take_up() and self._client:
            with suppress(StoreError):  # a full store can still be read
                return self.revise(lambda stored: stored)
        return share

    def revise(self, change: Callable[[Share], T]) -> T:
        def change_share(outline: Outline) -> T:
            share = Share(self._space, outline, self._client)
            if self._takes_up:
                share.take_up()
            reply = change(share)
            share.settle(arrived=self._takes_up)
            return reply

        return self._space.revise(change_share)
