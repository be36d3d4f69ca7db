"""`hand_over`: the bot leaves a shared chat to the staff, as if they had used /takeover."""

from collections.abc import Iterator
from typing import Any

from botyard.bots.bot import Bot
from botyard.store.chats import Chats
from botyard.store.post import alerting
from botyard.text import one_line
from botyard.tools.builtin.schema import TEXT, takes
from botyard.tools.tool import CallContext, Result, Tool

HAND_OVER = "hand_over"


def tools(bot: Bot) -> Iterator[Tool]:
    """Only for a bot that names it: most have no staff to hand over to."""
    if HAND_OVER in bot.settings.tools.base:
        yield Tool(
            HAND_OVER,
            "Call in the staff, with a summary for them. After your next answer you stay silent "
            "in this chat until they hand it back.",
            takes("summary", summary=TEXT),
            "staff",
            _hand_over,
            auto=True,
            in_schedules=False,
        )


async def _hand_over(args: dict[str, Any], context: CallContext) -> Result:
    bot, chat = context.bot, context.session.chat
    if not chat.shared or chat.channel not in bot.channels:
        return Result("Staff cannot read this chat. Suggest asking in a shared one.", error=True)
    text = (
        f"{context.person.id} needs staff in {chat.channel}:{chat.id}. The bot is silent there "
        f"until /handback. Its summary: {one_line(args['summary'], 500)}"
    )
    alert = alerting(bot, f"{HAND_OVER}:{context.call}", text, quiet_for=60, cause=context.call)
    told = (
        "They were told." if bot.admin_chats else "Nobody could be notified, so it may take time."
    )
    return Result(
        f"The chat is left to the staff. {told}", ops=(Chats.holding(chat, "staff"), alert)
    )
