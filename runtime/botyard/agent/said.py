"""Finds a person's own words among the messages in context."""

from botyard.agent.attachments import transcripts_of
from botyard.agent.state import State
from botyard.facts import UserMessageAdded
from botyard.messages import Person


def said_before(state: State, person: Person) -> list[str]:
    """Returns what the person typed or spoke before their latest message, the latest first.

    The parts of an album or of a split paste are one message, and one without words is left out.
    So is the result of a delegated run, which comes in the person's name.
    """
    messages: list[list[str]] = []
    gathering = ""
    for fact in (entry.fact for entry in state.entries):
        if not isinstance(fact, UserMessageAdded):
            continue
        message = fact.message
        if message.person.id != person.id or message.receipt:
            continue
        if not gathering or fact.run != gathering:
            messages.append([])
        messages[-1] += [message.text, *transcripts_of(message)]
        gathering = fact.run if message.partial else ""
    return [text for parts in reversed(messages[:-1]) if (text := "\n".join(parts).strip())]
