"""The messages of a request: a view of the session, built anew each time."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from botyard.agent.hints import hint_text
from botyard.agent.images import shown_images
from botyard.agent.memory import NO_NOTES, Notes, is_showing, notes_of, notes_text, show_notes
from botyard.agent.run_state import Entry
from botyard.agent.step_context import StepContext
from botyard.facts import Call, CallEnded, Replied, RuntimeNote, UserMessageAdded
from botyard.messages import Attachment, BotMessageAdded
from botyard.models.protocol import AssistantMessage, Image, ModelMessage, ToolMessage, UserMessage
from botyard.text import one_line
from botyard.tools.arguments import BadArguments, parse
from botyard.tools.builtin.skills import skill_text
from botyard.tools.spelling import wire_name
from botyard.tools.tool import View

IMAGE_BYTES = 6400
"""What an image counts as in estimates: about 1,600 tokens."""
_NOTHING = ("", "[]", "{}")
_as_json = json.JSONEncoder(ensure_ascii=False).encode


async def context_messages(step: StepContext) -> list[ModelMessage]:
    """Returns the messages, after recording which saved notes join them."""
    state, notes = step.state, await notes_of(step)
    await show_notes(step, notes)
    images = await shown_images(state.entries, step.store)
    renderer = Renderer(step.view, step.session.chat.shared, images, notes)
    return renderer.context(state.summary, state.context.skills, state.entries)


def given_texts(entries: Sequence[Entry]) -> Iterator[str]:
    """Yields what people and tools have put into the context."""
    for entry in entries:
        if isinstance(entry.fact, UserMessageAdded):
            message = entry.fact.message
            yield from (message.text, message.quote)
            yield from (file.text for file in message.attachments if file.text)
        yield from (result.text for result in entry.results.values())


def message_bytes(message: ModelMessage) -> int:
    size = 30 + (len(message.text) if message.text.isascii() else len(message.text.encode()))
    if isinstance(message, AssistantMessage):
        return size + sum(60 + len(call.name) + len(call.arguments) for call in message.calls)
    return size + IMAGE_BYTES * len(message.images)


class Renderer:
    def __init__(
        self, view: View, shared: bool, images: Mapping[str, Image], notes: Notes = NO_NOTES
    ) -> None:
        self._view, self._shared, self._images, self._notes = view, shared, images, notes
        self._shown_skills: set[str] = set()
        self._wire_ids: set[str] = set()
        self._zone = ""
        """The time zone of whoever wrote last, if they have set one."""

    def context(
        self, summary: str, skills: Sequence[str], entries: Sequence[Entry]
    ) -> list[ModelMessage]:
        messages: list[ModelMessage] = []
        if summary:
            head = (
                "[runtime] A summary of the conversation so far. It is background, not a request."
            )
            parts = [head, summary, *filter(None, map(self._skill, skills))]
            messages.append(UserMessage("\n\n".join(parts)))
        for entry in entries:
            fact, last = entry.fact, messages[-1] if messages else None
            if isinstance(fact, RuntimeNote) and (fact.tools or fact.skills):
                if isinstance(last, UserMessage) and (hint := hint_text(fact, self._view)):
                    messages[-1] = replace(last, text=f"{last.text}\n{hint}")
            elif isinstance(fact, RuntimeNote) and is_showing(fact):
                text = notes_text(fact, self._notes, self._view, self._shared)
                if text and isinstance(last, UserMessage | ToolMessage):
                    messages[-1] = replace(last, text=f"{last.text}\n{text}")
                elif text:
                    messages.append(UserMessage(text))
            elif isinstance(fact, RuntimeNote) and isinstance(last, ToolMessage):
                messages[-1] = replace(last, text=f"{last.text}\n\n[runtime] {fact.text}")
            else:
                messages += self.entry(entry)
        return messages

    def entry(self, entry: Entry) -> Iterator[ModelMessage]:
        if entry.left_out:
            kind = "reports of yours" if isinstance(entry.fact, BotMessageAdded) else "messages"
            gap = f"{entry.left_out} earlier {kind} are left out here; search_history finds them."
            yield UserMessage(f"[runtime] {gap}")
        match fact := entry.fact:
            case UserMessageAdded():
                yield UserMessage(
                    self._user_message(fact), self._pictures(fact.message.attachments)
                )
            case RuntimeNote() if not is_showing(fact):
                yield UserMessage(f"[runtime] {fact.text}")
            case BotMessageAdded():
                yield UserMessage(f"[runtime] Added to the chat on {self._time(entry.at)}:")
                yield AssistantMessage(fact.text)
            case Replied() if fact.text or fact.calls:
                calls = tuple(map(self._call, fact.calls))
                yield AssistantMessage(fact.written or fact.text, calls, fact.opaque)
                for call in calls:
                    yield self._result(call, entry.results[call.id])

    def _user_message(self, fact: UserMessageAdded) -> str:
        message = fact.message
        self._zone = fact.zone
        sent = self._time(message.at)
        files = [self._attachment(file) for file in message.attachments]
        if self._shared:
            who = {"id": message.person.id, "role": fact.role, "name": message.person.name}
            said = {"replying_to": message.quote, "text": message.text, "attached": files}
            fields = {**who, "sent": sent, **{key: value for key, value in said.items() if value}}
            return _as_json(fields)
        quote = "".join(f"> {line}\n" for line in message.quote.splitlines())
        if message.person.name and not (message.plan or message.receipt):
            sent += f" by {_as_json(message.person.name[:64])}"
        parts = (quote and f"In reply to:\n{quote}", message.text, *files, f"[sent {sent}]")
        return "\n\n".join(filter(None, parts))

    def _time(self, at: float) -> str:
        return _clock(int(at // 60), self._zone or self._view.bot.settings.timezone)

    def _attachment(self, file: Attachment) -> str:
        head = f"[attached: {_as_json(file.name)}, {file.media_type}"
        if file.path:
            head += f", in the workspace as {_as_json(file.path)}"
        elif file.not_kept:
            head += f", not in the workspace: {file.not_kept}"
        if file.text is not None:
            return f"{head}]\n{file.text}"
        return (
            f"{head}]"
            if file.blob in self._images
            else f"{head}; it is too old or cannot be shown]"
        )

    def _call(self, call: Call) -> Call:
        """Returns the call in a form that no provider refuses, whatever the model first wrote."""
        wire_id = call.wire_id if call.wire_id and call.wire_id not in self._wire_ids else call.id
        self._wire_ids.add(wire_id)
        try:
            parse(call.arguments)
        except BadArguments:
            return Call(call.id, wire_name(call.name), "{}", wire_id)
        return Call(call.id, wire_name(call.name), call.arguments.strip() or "{}", wire_id)

    def _result(self, call: Call, ended: CallEnded) -> ToolMessage:
        text = ended.text or "(empty)"
        if ended.text.strip() in _NOTHING and ended.args and not ended.write:
            asked = one_line(_as_json(ended.args), 200)
            text += f"\n[runtime] {call.name} found nothing for {asked}."
        if ended.skill:
            is_there = ended.skill in self._view.skills
            otherwise = "Its text is above." if is_there else "It has been retired."
            text = f"{text}\n\n{self._skill(ended.skill) or otherwise}"
        loaded = tuple(map(wire_name, ended.loaded))
        error = ended.status not in ("done", "proposed") and not ended.repeat
        return ToolMessage(call.wire_id, text, error, self._pictures(ended.files), loaded)

    def _skill(self, name: str) -> str:
        """Returns a loaded skill's current text, but only once in each request."""
        skill = self._view.skills.get(name)
        if skill is None or name in self._shown_skills:
            return ""
        self._shown_skills.add(name)
        return skill_text(skill, self._view)

    def _pictures(self, files: Sequence[Attachment]) -> tuple[Image, ...]:
        return tuple(self._images[f.blob] for f in files if f.blob in self._images) if files else ()


@lru_cache(maxsize=4096)
def _clock(minute: int, zone: str) -> str:
    return f"{datetime.fromtimestamp(minute * 60, ZoneInfo(zone)):%a %Y-%m-%d %H:%M} {zone}"
