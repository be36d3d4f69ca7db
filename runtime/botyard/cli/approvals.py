"""`botyard approvals`: list the calls that wait for a person, and decide them."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from botyard.bots.project import Project
from botyard.cli.common import (
    HERE,
    JsonOption,
    ProjectOption,
    list_unless_told,
    print_listing,
    printable,
    timestamp,
    with_store,
)
from botyard.cli.standby import operator, with_a_worker
from botyard.errors import BotyardError, did_you_mean
from botyard.events import Approval, CallEnded, Fact, Replied, RunEnded
from botyard.inputs import Decision, Verdict
from botyard.store.store import Store

app = typer.Typer(help="List the calls that wait for a decision, and decide them.")

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="As `botyard approvals` lists it.")]


@app.callback(invoke_without_command=True)
def _bare(
    context: typer.Context, as_json: JsonOption = False, project: ProjectOption = HERE
) -> None:
    list_unless_told(context, list_, as_json=as_json, project=project)


@app.command("list")
def list_(as_json: JsonOption = False, project: ProjectOption = HERE) -> None:
    """Show every undecided request with the exact arguments that would run."""

    async def show(_: Project, store: Store) -> None:
        print_listing(
            map(_row, await store.approvals.pending()),
            as_json,
            columns=("id", "bot", "user", "expires", "tool", "args"),
            empty="Nothing waits for a decision.",
        )

    with_store(project, show)


@app.command()
def approve(
    request: IdArgument, as_json: JsonOption = False, project: ProjectOption = HERE
) -> None:
    """Let a call run, and show how it went."""
    _decide(project, request, "approved", as_json)


@app.command()
def deny(request: IdArgument, as_json: JsonOption = False, project: ProjectOption = HERE) -> None:
    """Refuse a call."""
    _decide(project, request, "denied", as_json)


def _row(approval: Approval) -> dict[str, Any]:
    return {
        "id": approval.id,
        "bot": approval.bot,
        "session": approval.session,
        "run": approval.run,
        "user": approval.person.id,
        "tool": approval.tool,
        "args": approval.args,
        "reason": approval.reason,
        "expires": timestamp(approval.expires),
    }


def _decide(folder: Path, request: str, verdict: Verdict, as_json: bool) -> None:
    async def decide(project: Project, store: Store) -> tuple[Approval, list[Fact]]:
        approval = await store.approvals.get(request)
        session = await store.sessions.get(approval.session) if approval else None
        if not approval or not session:
            pending = [one.id for one in await store.approvals.pending()]
            hint = did_you_mean(request, pending) or "; `botyard approvals` lists them"
            raise BotyardError(f'there is no request "{printable(request)}"{hint}')
        project.bot(approval.bot)  # without its definition, nothing could carry the decision out
        stands, first = await store.approvals.decide(Decision(request, verdict, operator()))
        if stands == "expired":
            raise BotyardError("this request has expired; nothing was run")
        if not first:
            raise BotyardError(f"this request was already {stands}")
        following = _what_follows(store, approval, session.length)
        return approval, await with_a_worker(project, store, following)

    approval, facts = with_store(folder, decide)
    call = next((fact for fact in facts if _settles(fact, approval)), None)
    status = call.status if isinstance(call, CallEnded) else "waiting"
    if as_json:
        outcome = {"id": request, "tool": approval.tool, "verdict": verdict, "status": status}
        print(json.dumps(outcome, ensure_ascii=False))
    else:
        print(printable("\n".join(_told(approval, verdict, status, facts))))
    if verdict == "approved" and status not in ("done", "waiting"):
        raise typer.Exit(1)


async def _what_follows(store: Store, approval: Approval, after: int) -> list[Fact]:
    """The facts from the call's outcome to the end of its run, or until the session rests."""
    facts: list[Fact] = []
    while True:
        news = await store.journal.wait(approval.session, after, 0.2)
        for after, fact in news:  # noqa: B007 (it is the place to go on from)
            if facts or _settles(fact, approval):
                facts.append(fact)
            if facts and isinstance(fact, RunEnded):
                return facts
        session = await store.sessions.get(approval.session)
        if session is None or not (session.busy or session.length > after):
            return facts


def _settles(fact: Fact, approval: Approval) -> bool:
    if not isinstance(fact, CallEnded) or fact.status == "proposed":
        return False
    return approval.id in (fact.call, fact.proposal)


def _told(approval: Approval, verdict: Verdict, status: str, facts: list[Fact]) -> list[str]:
    if verdict == "denied":
        lines = [f"Denied. {approval.tool} was not run."]
    elif status == "waiting":
        lines = [f"Approved. {approval.tool} runs once its session's other requests are decided."]
    else:
        lines = [f"Approved. {approval.tool}: {status}."]
    for fact in facts:
        match fact:
            case CallEnded(status="failed" | "unknown") if _settles(fact, approval):
                lines.append(fact.text)
            case Replied(final=True):
                lines.append(fact.text)
            case RunEnded():
                lines += [fact.answer, fact.notice]
    return [line for line in lines if line]
