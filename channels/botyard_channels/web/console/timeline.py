"""A run's rows laid out in time."""

from dataclasses import dataclass

from botyard.agent.trace import Row
from botyard.store.journal import RunRecord
from botyard_channels.web.rows import row_of


@dataclass(frozen=True, slots=True)
class Span:
    row: Row
    start: float
    """Seconds into the run."""
    seconds: float


@dataclass(frozen=True, slots=True)
class Timeline:
    spans: list[Span]
    seconds: float

    def count(self, kind: str) -> int:
        return sum(span.row["type"] == kind for span in self.spans)


def timeline(record: RunRecord) -> Timeline:
    began = record.facts[0].at
    rows = [(fact.at - began, row) for fact in record.facts if (row := row_of(fact))]
    ended = {row["id"] for _, row in rows if row["type"] == "call"}
    decided = {row["id"]: at for at, row in rows if row["type"] == "decision"}
    spans = []
    for at, row in rows:
        if row["type"] in ("start", "state") or (row["type"] == "calling" and row["id"] in ended):
            continue
        if row["type"] == "approval":
            spans.append(Span(row, at, decided.get(row["id"], at) - at))
        else:  # a fact is recorded when its work ends
            seconds = row.get("duration_ms", 0) / 1000
            spans.append(Span(row, max(0, at - seconds), seconds))
    return Timeline(spans, max(at for at, _ in rows))
