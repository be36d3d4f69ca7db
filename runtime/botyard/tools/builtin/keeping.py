"""What notes, tasks, files and past messages share: a scope, and the mark of their author."""

import time
from collections.abc import Iterable
from datetime import datetime
from zoneinfo import ZoneInfo

from botyard.bots.bot import Bot
from botyard.store.connection import Op
from botyard.store.memory import Item, Kind, Memory
from botyard.tools.policy import has_less_authority
from botyard.tools.tool import CallContext


async def kept(context: CallContext, kind: Kind) -> dict[str, Item]:
    return await Memory(context.store.connection).items(context.scope, kind)


def keeping(
    context: CallContext, kind: Kind, name: str, text: str = "", data: bytes = b"", doubt: str = ""
) -> tuple[Op, ...]:
    item = Item(
        scope=context.scope,
        kind=kind,
        name=name,
        text=text,
        size=len(data),
        at=time.time(),
        author=context.person.id,
        role=context.role,
        bots=(*context.lineage.callers, context.bot.name),
        untrusted=context.untrusted or doubt,
    )
    seconds = None if kind == "note" else context.bot.settings.retention
    return tuple(Memory.keeping(item, data, seconds=seconds))


def doubt_about(items: Iterable[Item], context: CallContext) -> str:
    """Why showing these makes the context untrusted. Empty when it does not."""
    for item in items:
        if item.untrusted:
            return f"a {item.kind} that was stored after untrusted input"
        if is_lesser(item.author, item.role, context):
            return f"a {item.kind} from someone with less authority"
    return ""


def is_lesser(author: str, role: str, context: CallContext) -> bool:
    return author != context.person.id and has_less_authority(_judge(context), role, context.role)


def is_protected(item: Item, context: CallContext) -> bool:
    """In a room, nobody changes what someone with more authority stored."""
    return item.author != context.person.id and has_less_authority(
        _judge(context), context.role, item.role
    )


def day(at: float, bot: Bot) -> str:
    return f"{datetime.fromtimestamp(at, ZoneInfo(bot.settings.timezone)):%Y-%m-%d}"


def _judge(context: CallContext) -> Bot:
    """Roles are those of the bot where the work began."""
    return (*context.view.viewer.callers, context.bot)[0]
