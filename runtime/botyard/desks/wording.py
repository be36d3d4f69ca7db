"""The report as plain text, for a terminal and for a job's model."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from botyard.desks.outcomes import Question
from botyard.desks.report import Figures, Report
from botyard.text import counted, elapsed, one_line

_EXAMPLES = 3


def report_text(report: Report, zone: str, most: int) -> str:
    """Each list has its `most` first entries, and says how many it leaves out."""
    scope = report.scope
    since, until = (
        f"{datetime.fromtimestamp(at, ZoneInfo(zone)):%Y-%m-%d %H:%M}"
        for at in (scope.since, scope.until)
    )
    named = scope.desk or ", ".join(scope.among)
    where = f"{scope.bot}, {f'at {named}' if named else 'all desks'}"
    head = f"{where}: threads begun from {since} to {until} {zone}"
    sections = [[head, *_figures(report.total)]]
    if len(report.desks) > 1:
        sections += ([f"Desk {desk}", *_figures(one)] for desk, one in report.desks.items())
    if cited := report.cited:
        lines = [
            f"- {one_line(one.document, 160)} ({one.source}): {counted(one.threads, 'thread')}"
            for one in cited[:most]
        ]
        sections.append(["Most cited documents", *lines, *_more(cited, most, "")])
    if report.unanswered:
        sections.append(["Unanswered questions, grouped by likeness", *_groups(report, most)])
    if down := report.rated_down:
        lines = [f"- {_quoted(one)}" for one in down[:most]]
        sections.append(["Answers rated down", *lines, *_more(down, most, "")])
    return "\n\n".join(map("\n".join, sections))


def _figures(one: Figures) -> Iterator[str]:
    def part(count: int) -> str:
        return f"{count:,} ({one.share(count):.0%})"

    yield f"Questions: {one.questions:,}"
    if one.questions:
        yield f"Solved: {part(one.solved)}, of which {one.confirmed:,} rated up"
        yield f"Handed over: {part(one.handed_over)}"
        yield f"Unanswered: {part(one.unanswered)}"
        yield f"Still open: {part(one.open)}"
        yield f"Rated down: {part(one.rated_down)}"
        if one.median_seconds is not None and one.p90_seconds is not None:
            slow = f"90% within {elapsed(one.p90_seconds)}"
            yield f"Time to answer: median {elapsed(one.median_seconds)}, {slow}"
        usd = "price unknown" if one.usd_per_thread is None else f"${one.usd_per_thread:.4f}"
        yield f"Cost per thread: {usd}, {one.tokens_per_thread:,} tokens"
    if one.passed_over:
        yield f"Met with silence, and not counted: {one.passed_over:,}"


def _groups(report: Report, most: int) -> Iterator[str]:
    for first, *rest in report.unanswered[:most]:
        yield f"- {len(rest) + 1} × {_quoted(first)}"
        others = {one.text: one for one in reversed(rest) if one.text != first.text}
        yield from (f"    also {_quoted(one)}" for one in [*others.values()][: _EXAMPLES - 1])
    yield from _more(report.unanswered, most, " groups")
    if report.not_grouped:
        yield f"{report.not_grouped:,} older questions were not grouped. Ask for a shorter period."


def _more(entries: Sequence[object], most: int, noun: str) -> list[str]:
    return [f"and {len(entries) - most:,} more{noun}"] if len(entries) > most else []


def _quoted(question: Question) -> str:
    """Erasure finds a report that quotes a person by their id before a closing bracket."""
    text = json.dumps(one_line(question.text, 160), ensure_ascii=False)
    return f"{text} (run {question.run}, {question.person})"
