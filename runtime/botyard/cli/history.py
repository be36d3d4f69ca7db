"""`botyard sessions`, `trace` and `audit`: what the journals hold."""

import json
from typing import Annotated

import typer

from botyard.agent.trace import audit_line, trace_lines, trace_text
from botyard.bots.project import Project
from botyard.cli.common import (
    HERE,
    JsonOption,
    ProjectOption,
    print_listing,
    printable,
    timestamp,
    with_store,
)
from botyard.errors import BotyardError
from botyard.events import RunStarted
from botyard.store.journal import RunRecord
from botyard.store.sessions import Session
from botyard.store.store import Store

BotOption = Annotated[str | None, typer.Option(help="Only this bot's.")]
LimitOption = Annotated[int | None, typer.Option(min=1, help="Only this many, the latest.")]


def sessions(
    bot: BotOption = None,
    limit: LimitOption = None,
    as_json: JsonOption = False,
    project: ProjectOption = HERE,
) -> None:
    """List sessions, the most recently active first, each with its latest run."""

    async def work(_: Project, store: Store) -> None:
        rows = []
        async for session in store.sessions.latest():
            chat = session.chat
            if bot in (None, chat.bot):
                where = {
                    "id": session.id,
                    "bot": chat.bot,
                    "channel": chat.channel,
                    "chat": chat.id,
                }
                run = {
                    "run": session.run,
                    "state": session.state or "queued",
                    "user": session.owner,
                }
                rows.append({**where, **run, "updated": timestamp(session.updated)})
            if len(rows) == limit:
                break
        print_listing(rows, as_json, empty="No sessions yet.")

    with_store(project, work)


def trace(
    id: Annotated[str, typer.Argument(help="A run or a session. By default the latest run.")] = "",
    as_json: JsonOption = False,
    as_test: Annotated[bool, typer.Option("--as-test", help="Print it as a scenario.")] = False,
    project: ProjectOption = HERE,
) -> None:
    """Show a run step by step, or every run of a session."""

    async def work(_: Project, store: Store) -> None:
        records = await _runs(store, id)
        if as_test:
            from botyard.cli.scenarios.recording import scenario_text

            print(scenario_text(records))
        elif as_json:
            for row in (row for record in records for row in trace_lines(record)):
                print(json.dumps(row, ensure_ascii=False))
        else:
            print(printable("\n\n".join(map(trace_text, records))))

    with_store(project, work)


def audit(
    bot: BotOption = None,
    session: Annotated[str | None, typer.Option(help="Only this session's.")] = None,
    limit: LimitOption = None,
    as_json: JsonOption = False,
    project: ProjectOption = HERE,
) -> None:
    """List every tool call, oldest first: who made it, with what, and how it ended."""

    async def work(_: Project, store: Store) -> None:
        rows, known = [], dict[str, Session | None]()
        async for name, fact in store.journal.calls(newest_first=bool(limit)):
            if name not in known:
                known[name] = await store.sessions.get(name)
            if (found := known[name]) and bot in (None, found.chat.bot) and session in (None, name):
                rows.append(audit_line(found, fact))
            if len(rows) == limit:
                break
        columns = ("time", "bot", "run", "user", "tool", "status", "approver", "args")
        print_listing(
            rows[::-1] if limit else rows, as_json, columns=columns, empty="No calls yet."
        )

    with_store(project, work)


async def _runs(store: Store, id: str) -> list[RunRecord]:
    if not id:
        async for session in store.sessions.latest():
            if session.run and (record := await store.journal.run(session.run)):
                return [record]
        raise BotyardError("no run has started yet")
    facts = store.journal.read(id)
    runs = [fact.run async for _, fact in facts if isinstance(fact, RunStarted)] or [id]
    if records := [record for run in runs if (record := await store.journal.run(run))]:
        return records
    raise BotyardError(f'no run or session has the id "{id}"; `botyard sessions` lists them')
