"""Intake, with its refusals as HTTP's."""

from starlette.exceptions import HTTPException

from botyard.bots.bot import Bot
from botyard.chat import Chat
from botyard.gateway import intake
from botyard.inputs import Message
from botyard.store.inbox import Intake
from botyard.store.store import Store


async def take(bot: Bot, store: Store, chat: Chat, message: Message, session: str = "") -> Intake:
    """Returns only for a message that is in the inbox, now or from before."""
    if not message.text.strip():
        raise HTTPException(422, "text: there is nothing to send.")
    try:
        taken = await intake.take(bot, store, chat, message, session)
    except intake.Refused as refusal:
        raise HTTPException(413, str(refusal)) from None
    limits = bot.limits_for(message.person)
    if taken.outcome == "full":
        problem = f"This session's inbox is full (limits.inbox is {limits.inbox})."
        raise HTTPException(429, problem, {"Retry-After": "5"})
    if taken.outcome == "flood":
        problem = f"Too many messages (limits.messages_per_minute is {limits.messages_per_minute})."
        raise HTTPException(429, problem, {"Retry-After": "60"})
    return taken
