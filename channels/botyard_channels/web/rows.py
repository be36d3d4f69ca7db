"""The masked rows of `botyard trace`, with what a page or a client needs to follow a run."""

from botyard.agent.trace import Row, fact_row
from botyard.events import Applied, CallEnded, CallStarted, Fact, Heard, Replied, RunEnded
from botyard.inputs import Told
from botyard.redaction import mask, mask_args


def row_of(fact: Fact) -> Row | None:
    more: Row = {}
    match fact:
        case CallStarted():
            call = {"id": fact.call, "tool": mask(fact.tool), "args": mask_args(fact.args)}
            return {"type": "calling", **call, "write": fact.write}
        case Applied(input=Told(text=text)):
            return {"type": "told", "text": mask(text)}
        case Heard(message=message):
            more = {"id": message.id, "mode": message.mode}
        case Replied():
            more = {"final": fact.final}
        case CallEnded():
            files = [{"id": f.blob, "name": mask(f.name), "size": f.size} for f in fact.files]
            more = {"id": fact.call, "write": fact.write, "files": files}
        case RunEnded():
            more = {"receipt": mask(fact.receipt)}
    row = fact_row(fact)
    return row and {**row, **more}
