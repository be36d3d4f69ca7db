"""Who is at the door: their groups and name, and what a stranger is told."""

import math
import time
from dataclasses import replace

from botyard.bots.bot import Bot
from botyard.chat import Chat, Person
from botyard.store.chats import Chats
from botyard.store.pairing import Pairings
from botyard.store.store import Store


async def record_groups(bot: Bot, store: Store, person: Person) -> None:
    """Keeps the groups of someone who has just acted, for the checks of their earlier runs too."""
    if set(await Chats(store.connection).groups_of(bot.name, person)) != set(person.groups):
        await store.apply([store.members.regrouping(bot.name, person)])


def scrubbed(bot: Bot, person: Person) -> Person:
    return replace(person, name=bot.secrets.scrub(person.name))


def name_of(person: Person) -> str:
    """A display name on one short line, so that it cannot pass for more of our own text."""
    return " ".join(person.name.split())[:40] or person.id


async def pairing_offer(bot: Bot, store: Store, chat: Chat, person: Person) -> str | None:
    """None when too many strangers are waiting already."""
    pairing = await Pairings(store.connection).ask(chat, scrubbed(bot, person))
    if pairing is None:
        return None
    minutes = math.ceil((pairing.expires - time.time()) / 60)
    return (
        f"This bot is private. Your pairing code is {pairing.code}, good for {minutes} min. "
        f"Its operator can let you in with:\n\nbotyard pair approve {pairing.code}"
    )
