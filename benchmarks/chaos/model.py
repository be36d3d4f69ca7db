"""A model that does what each message asks, once, and then names all that it has not answered.

It keeps no memory of its own, so a message that it is shown twice is served twice.
"""

import itertools
import json
import re

from tests.support.model import ScriptedModel, calls, say, text_of

_ASKED = re.compile(r"\b(m\d+) (\w+)")
_SLOT = re.compile(r"Scheduled run of \W+job(\d)\W+due \w+ ([\d :-]+)")


def wanted_by(text):
    """Pairs of a tag and the kind of work."""
    if slot := _SLOT.search(text):
        return [("s" + slot[1] + re.sub(r"\D", "", slot[2]), "write")]
    return _ASKED.findall(text)


def call_for(tag, kind):
    return {
        "read": ("crm__lookup", {"name": tag}),
        "write": ("crm__slow_write", {"text": tag, "before": 0.1, "after": 0.2}),
        "gated": ("crm__refund", {"order": tag, "amount": 5}),
    }.get(kind)


class Model(ScriptedModel):
    def __init__(self, chance):
        super().__init__(keep=False)
        self.respond = self._respond
        self.troubles = []
        """While it holds a step, every request gets that."""
        self._chance, self._serials = chance, itertools.count(1)

    def _respond(self, body):
        if self.troubles:
            return self.troubles[-1]
        if text_of(body["messages"][0]).startswith("Summarise"):
            return say("Every earlier message has had its answer.")
        unanswered, called = [], set()
        for message in body["messages"]:
            if message["role"] == "user":
                unanswered += wanted_by(text_of(message))
            elif asked := message.get("tool_calls"):
                arguments = (json.loads(one["function"]["arguments"]) for one in asked)
                called.update(value for args in arguments for value in args.values())
            elif message["role"] == "assistant":
                unanswered, called = [], set()
        delay = self._chance.uniform(0, 0.3)
        work = [call_for(tag, kind) for tag, kind in unanswered if tag not in called]
        if any(work) and body.get("tools"):
            return calls(*filter(None, work), delay=delay)
        text = f"Answer {next(self._serials)}: {' '.join(tag for tag, _ in unanswered)}. Over."
        if self._chance.random() < 0.2:  # slowly enough to be previewed
            return say(text, delay, chunks=[text[:10], text[10:-5], text[-5:]], chunk_delay=0.3)
        return say(text, delay)
