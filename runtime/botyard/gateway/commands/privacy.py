"""Commands that show people what is held about them, and erase it."""

from botyard.gateway.commands.request import Request, Result
from botyard.store.erasure import Erasures, Order
from botyard.store.memory import Kind, Memory
from botyard.store.schedules import Schedules

_PAGE_CHARS = 3000
_KINDS: tuple[Kind, ...] = ("note", "task", "file")


async def memory(request: Request) -> Result:
    """In a shared chat it shows what is the room's, and nothing of the person's own."""
    lines = await (_of_room(request) if request.chat.shared else _of_person(request))
    pages = [""]
    for line in lines:
        if pages[-1] and len(pages[-1]) + len(line) > _PAGE_CHARS:
            pages.append("")
        pages[-1] += f"{line}\n"
    asked = request.message.text.strip() or "1"
    if asked not in map(str, range(1, len(pages) + 1)):
        return Result(f"Write /memory, or /memory and a page from 1 to {len(pages)}.")
    more = f"More: /memory {int(asked) + 1}\n" if int(asked) < len(pages) else ""
    return Result(f"{pages[int(asked) - 1]}\n{more}/erase removes what I hold about you.")


async def erase(request: Request) -> Result:
    if request.message.text.strip().lower() != "confirm":
        return Result(
            "This erases your private conversations with me, your messages in shared chats, and "
            "your notes, tasks, files and reminders. It cannot be undone. Which tools were used "
            "for you stays on record, without the content.\n\nTo go ahead, send: /erase confirm"
        )
    ops = Erasures.ordering(Order(request.id, request.person.id, request.chat))
    told = request.bot.has_outbox(request.chat)
    then = "I will say when it is done." if told else "It is done when /memory shows nothing."
    return Result(f"Erasing your data. {then}", ops)


async def _of_room(request: Request) -> list[str]:
    store, lines = request.store, ["Kept for this room. Ask me in private to see your own."]
    scope = await Memory(store.connection).scope_of_room(request.chat)
    for kind in _KINDS:
        items = await Memory(store.connection).items(scope, kind)
        lines += [f"- {kind}: {item.text or item.name}" for item in items.values()]
    return lines


async def _of_person(request: Request) -> list[str]:
    store, bot, person = request.store, request.bot.name, request.person.id
    shared = [session.chat.shared async for session in store.sessions.of_person(bot, person)]
    lines = [f"Sessions with your messages: {shared.count(False)} private, {sum(shared)} shared."]
    for item in await Memory(store.connection).stored_by(bot, person):
        where = " in a shared chat" if item.scope.startswith("room:") else ""
        lines.append(f"- {item.kind}{where}: {item.text or item.name}")
    schedules = Schedules(store.connection)
    reminders = (state.reminder for state in await schedules.of_person(bot, person))
    lines += [f"- reminder: {reminder.text}" for reminder in reminders if reminder]
    if zone := await schedules.zone(bot, person):
        lines.append(f"- time zone: {zone}")
    return lines
