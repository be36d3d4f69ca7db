"""The notes, tasks and files of a scope. An `Item` is stored, so a new field needs a default."""

import math
import secrets
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal, get_args

from botyard.messages import Chat
from botyard.store.codec import decode_if_readable, decode_readable, encode
from botyard.store.redis import keys
from botyard.store.redis.connection import Connection
from botyard.store.redis.name_clashes import new_names
from botyard.store.redis.ops import (
    Op,
    del_op,
    hdel_op,
    hset_op,
    persist_op,
    pexpire_op,
    sadd_op,
    zadd_op,
)

Kind = Literal["note", "task", "file"]


@dataclass(frozen=True, slots=True)
class Item:
    scope: str
    kind: Kind
    name: str
    """A short id, or a file's path."""
    text: str
    size: int
    """A file's size."""
    at: float
    author: str
    role: str
    bots: tuple[str, ...]
    """The bot that stored it, after those that delegated the work."""
    untrusted: str = ""
    key: str = ""
    """Where the file store has a file's bytes. Empty while they are in Redis."""

    @property
    def is_private(self) -> bool:
        """Whether it is in a person's scope, so that whoever can reach it is its author."""
        return bool(_account_of(self.scope))


class Memory:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def items(self, scope: str, kind: Kind) -> dict[str, Item]:
        """Returns a scope's items of one kind, by name and oldest first, in one round trip.

        A person's scope takes in those of the accounts that are linked with it. An item's own
        `scope` says where it is stored.
        """
        if not (account := _account_of(scope)):
            return _by_name(await self._stored(scope, kind))
        prefix = keys.memory(kind, scope.removesuffix(account))
        lists = await self._redis.call("linked_items", prefix, account)
        while sum(map(bool, lists)) > 1 and await self._rename_clashing(lists):
            before, lists = lists, await self._redis.call("linked_items", prefix, account)
            if lists == before:  # An unreadable record has the new name.
                break
        return _by_name(decode_readable(Item, chain.from_iterable(lists)))

    async def _stored(self, scope: str, kind: Kind) -> list[Item]:
        return decode_readable(Item, await self._redis.execute("HVALS", keys.memory(kind, scope)))

    async def _rename_clashing(self, lists: list[list[str]]) -> bool:
        """Renames each item whose name an older one has, each in one write. False if none has.

        Every reader does this, since a write that was under way can bring a clash after the link.
        """
        read = ((decode_if_readable(Item, text), text) for text in chain.from_iterable(lists))
        found = sorted(((item, text) for item, text in read if item), key=lambda one: one[0].at)
        names = new_names([(item.name, _account_of(item.scope).split(":")[0]) for item, _ in found])
        for position, name in names.items():
            item, text = found[position]
            hashes = (*_keys_of(item), "")[:2]
            change = (item.name, text, name, encode(replace(item, name=name)))
            await self._redis.call("past_limit", "rename_item", *hashes, *change)
        return bool(names)

    async def scope_of_room(self, chat: Chat) -> str:
        """Returns a shared chat's scope, even while it has no session."""
        room = await self._redis.execute("HGET", keys.chat(chat.key), "room")
        return f"room:{room or chat.key}"

    async def stored_by(self, bot: str, person: str) -> list[Item]:
        """Returns what a person had a bot store in any scope, also through delegation."""
        return [
            item
            for scope in await self._redis.execute("SMEMBERS", keys.scopes(bot, person))
            for kind in get_args(Kind)
            for item in _by_name(await self._stored(scope, kind)).values()
            if item.author == person and bot in item.bots
        ]

    async def erase_person(self, bot: str, person: str) -> list[Item]:
        items = await self.stored_by(bot, person)
        removals = [op for item in items for op in self.remove_ops(item)]
        await self._redis.apply([*removals, del_op(keys.scopes(bot, person))])
        return items

    @staticmethod
    def save_ops(item: Item, *, seconds: float | None = None) -> list[Op]:
        """Stores an item. With `seconds`, all of its scope and kind expire that long from now."""
        ops = [sadd_op(keys.scopes(bot, item.author), item.scope) for bot in item.bots]
        ops.append(hset_op(keys.memory(item.kind, item.scope), {item.name: encode(item)}))
        return ops + Memory.expiry_ops(item, seconds or None)

    @staticmethod
    def expiry_ops(item: Item, seconds: float | None) -> list[Op]:
        """Has all of the item's scope and kind expire that long from now, or with None never."""
        if seconds is None or not math.isfinite(seconds):
            return [persist_op(key) for key in _keys_of(item)]
        return [pexpire_op(key, max(0, int(seconds * 1000))) for key in _keys_of(item)]

    @staticmethod
    def remove_ops(item: Item) -> list[Op]:
        ops = [hdel_op(key, item.name) for key in _keys_of(item)]
        return [*ops, untidy_op(item.scope)] if item.key else ops


def untidy_op(scope: str) -> Op:
    """Has the sweep remove the bytes that a workspace's items have ceased to name."""
    return zadd_op(keys.UNTIDY, 0, f"{secrets.token_hex(8)} {scope}")


def delete_blob_ops(blob: str) -> list[Op]:
    """Deletes a blob from Redis, and has the sweep remove it from the file store."""
    return [del_op(keys.blob(blob)), sadd_op(keys.TRASH, blob)]


def _account_of(scope: str) -> str:
    """Returns the account in `person:bot:account`, and nothing for a room's scope."""
    return scope.split(":", 2)[-1] if scope.startswith("person:") else ""


def _by_name(items: list[Item]) -> dict[str, Item]:
    return {item.name: item for item in sorted(items, key=lambda item: item.at)}


def _keys_of(item: Item) -> list[keys.Hash]:
    parts = ("file", "bytes") if item.kind == "file" else (item.kind,)
    return [keys.memory(part, item.scope) for part in parts]
