"""The writing end of the outbox, and the live signs that travel beside it."""

from botyard.bots.bot import Bot
from botyard.chat import Chat, Live, Outgoing, derive_id
from botyard.store.codec import encode
from botyard.store.connection import Op, once


def posting(message: Outgoing) -> Op:
    chat = message.chat
    return ("post", f"{chat.bot}:{chat.channel}", chat.id, encode(message))


def alerting(
    bot: Bot, topic: str, text: str, *, quiet_for: float, cause: str, besides: Chat | None = None
) -> Op:
    """Tells a bot's admins, unless they heard about `topic` in the last `quiet_for` seconds.

    `cause` tells this alert from the topic's others, such as by the id of the run. `besides` is
    a chat that is told in another way.
    """
    text = f"{bot.name}: {bot.secrets.scrub(text)}"
    alerts = [
        posting(Outgoing(derive_id(topic, cause, chat.key), chat, text))
        for chat in bot.admin_chats
        if besides is None or chat.key != besides.key
    ]
    return once(f"alert:{bot.name}:{topic}", alerts, quiet_for)


def live_topic(bot: str, channel: str) -> str:
    return f"by:live:{bot}:{channel}"


def showing(live: Live) -> Op:
    return ("PUBLISH", live_topic(live.chat.bot, live.chat.channel), encode(live))
