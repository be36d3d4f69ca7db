"""The messages of a request: a view of the session, built anew each time."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from botyard.agent.scene import Scene
from botyard.agent.state import Entry
from botyard.chat import Attachment
from botyard.events import Call, CallEnded, Heard, Noted, Replied
from botyard.inputs import Told
from botyard.models.protocol import AssistantMessage, Image, ModelMessage, ToolMessage, UserMessage
from botyard.tools.arguments import BadArguments, parse
from botyard.tools.tool import wire_name
from botyard.tools.view import View

IMAGE_BYTES = 6400
"""What an image counts as in estimates: about 1,600 tokens."""
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_LARGEST_IMAGE = 5_000_000
_RECENT_IMAGES = 20


async def context_messages(scene: Scene) -> list[ModelMessage]:
    state, blobs = scene.log.state, scene.log.store.blobs
    files = [file for entry in state.entries for file in _files(entry) if _is_image(file)]
    images = {}
    for file in files[-_RECENT_IMAGES:]:
        if data := await blobs.get(file.blob):
            images[file.blob] = Image(file.media_type, data)
    renderer = Renderer(scene.view, scene.log.session.chat.shared, images)
    return renderer.context(state.summary, state.standing.skills, state.entries)


def message_bytes(message: ModelMessage) -> int:
    size = 30 + (len(message.text) if message.text.isascii() else len(message.text.encode()))
    if isinstance(message, AssistantMessage):
        return size + sum(60 + len(call.name) + len(call.arguments) for call in message.calls)
    return size + IMAGE_BYTES * len(message.images)


class Renderer:
    def __init__(self, view: View, shared: bool, images: Mapping[str, Image]) -> None:
        self._view, self._shared, self._images = view, shared, images
        self._shown_skills: set[str] = set()
        self._wire_ids: set[str] = set()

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
            if isinstance(entry.fact, Noted) and messages and isinstance(messages[-1], ToolMessage):
                noted = f"{messages[-1].text}\n\n[runtime] {entry.fact.text}"
                messages[-1] = replace(messages[-1], text=noted)
            else:
                messages += self.entry(entry)
        return messages

    def entry(self, entry: Entry) -> Iterator[ModelMessage]:
        match fact := entry.fact:
            case Heard():
                yield UserMessage(self._heard(fact), self._pictures(fact.message.attachments))
            case Noted():
                yield UserMessage(f"[runtime] {fact.text}")
            case Told():
                yield AssistantMessage(fact.text)
            case Replied() if fact.text or fact.calls:
                calls = tuple(map(self._call, fact.calls))
                yield AssistantMessage(fact.text, calls, fact.opaque)
                for call in calls:
                    yield self._result(call, entry.results[call.id])

    def _heard(self, fact: Heard) -> str:
        message = fact.message
        sent = _clock(int(message.at // 60), self._view.bot.settings.timezone)
        files = [self._attachment(file) for file in message.attachments]
        if self._shared:
            who = {"id": message.person.id, "role": fact.role, "name": message.person.name}
            said = {"replying_to": message.quote, "text": message.text, "attached": files}
            fields = {**who, "sent": sent, **{key: value for key, value in said.items() if value}}
            return json.dumps(fields, ensure_ascii=False)
        quote = "".join(f"> {line}\n" for line in message.quote.splitlines())
        parts = (quote and f"In reply to:\n{quote}", message.text, *files, f"[sent {sent}]")
        return "\n\n".join(filter(None, parts))

    def _attachment(self, file: Attachment) -> str:
        head = f"[attached: {json.dumps(file.name, ensure_ascii=False)}, {file.media_type}"
        if file.text is not None:
            return f"{head}]\n{file.text}"
        return f"{head}]" if file.blob in self._images else f"{head}; it cannot be shown]"

    def _call(self, call: Call) -> Call:
        """The call in a form that no provider refuses, whatever the model first wrote."""
        wire_id = call.wire_id if call.wire_id and call.wire_id not in self._wire_ids else call.id
        self._wire_ids.add(wire_id)
        try:
            parse(call.arguments)
        except BadArguments:
            return Call(call.id, wire_name(call.name), "{}", wire_id)
        return Call(call.id, wire_name(call.name), call.arguments.strip() or "{}", wire_id)

    def _result(self, call: Call, ended: CallEnded) -> ToolMessage:
        text = ended.text or "(empty)"
        if ended.skill:
            text = f"{text}\n\n{self._skill(ended.skill) or 'It is above, or has been retired.'}"
        loaded = tuple(map(wire_name, ended.loaded))
        error = ended.status not in ("done", "proposed")
        return ToolMessage(call.wire_id, text, error, self._pictures(ended.files), loaded)

    def _skill(self, name: str) -> str:
        """A loaded skill as it reads now, the first time that it is asked for."""
        skill = self._view.skills.get(name)
        if skill is None or name in self._shown_skills:
            return ""
        self._shown_skills.add(name)
        return self._view.bot.secrets.scrub(f'<skill name="{name}">\n{skill.body}\n</skill>')

    def _pictures(self, files: Sequence[Attachment]) -> tuple[Image, ...]:
        return tuple(self._images[f.blob] for f in files if f.blob in self._images) if files else ()


@lru_cache(maxsize=4096)
def _clock(minute: int, zone: str) -> str:
    return f"{datetime.fromtimestamp(minute * 60, ZoneInfo(zone)):%a %Y-%m-%d %H:%M} {zone}"


def _files(entry: Entry) -> Sequence[Attachment]:
    if isinstance(entry.fact, Heard):
        return entry.fact.message.attachments
    return [file for result in entry.results.values() for file in result.files]


def _is_image(file: Attachment) -> bool:
    return file.text is None and file.media_type in _IMAGE_TYPES and file.size <= _LARGEST_IMAGE
