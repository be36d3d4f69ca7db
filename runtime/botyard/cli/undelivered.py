"""`botyard undelivered`: messages that a platform refused, to send again or to drop."""

from collections.abc import Awaitable, Callable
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
from botyard.errors import BotyardError
from botyard.redaction import mask
from botyard.store.outbox import Outbox, Undelivered
from botyard.store.store import Store

app = typer.Typer(help="See, retry or drop messages that could not be delivered.")

IdsArgument = Annotated[list[str] | None, typer.Argument(help="As the list shows them.")]
AllOption = Annotated[bool, typer.Option("--all", help="Every undelivered message.")]


@app.callback(invoke_without_command=True)
def _default(
    context: typer.Context, as_json: JsonOption = False, folder: ProjectOption = HERE
) -> None:
    list_unless_told(context, list_messages, as_json=as_json, folder=folder)


@app.command("list")
def list_messages(as_json: JsonOption = False, folder: ProjectOption = HERE) -> None:
    """List them, oldest first."""
    found = with_store(folder, lambda _, store: Outbox(store.connection).undelivered())
    rows = (_row(one, whole=as_json) for one in found)
    columns = ("id", "at", "bot", "chat", "reason", "text")
    print_listing(rows, as_json, columns=columns, empty="Nothing is undelivered.")


@app.command()
def retry(ids: IdsArgument = None, every: AllOption = False, folder: ProjectOption = HERE) -> None:
    """Put messages back in their outbox. Parts that did arrive are not sent again."""
    print(f"Queued again: {_settle(Outbox.retry, ids, every, folder)}")


@app.command()
def drop(ids: IdsArgument = None, every: AllOption = False, folder: ProjectOption = HERE) -> None:
    """Give messages up for good."""
    print(f"Dropped: {_settle(Outbox.drop, ids, every, folder)}")


def _settle(
    action: Callable[[Outbox, str], Awaitable[bool]],
    ids: list[str] | None,
    every: bool,
    folder: Path,
) -> int:
    if bool(ids) == every:
        raise typer.BadParameter("give either the ids of messages, or --all")

    async def work(_: Project, store: Store) -> int:
        outbox = Outbox(store.connection)
        known = [one.id for one in await outbox.undelivered()]
        if unknown := sorted(set(ids or ()) - set(known)):
            raise BotyardError(
                f'no undelivered message has the id "{printable(unknown[0])}"; '
                "`botyard undelivered` lists them"
            )
        return sum([await action(outbox, one) for one in ids or known])

    return with_store(folder, work)


def _row(one: Undelivered, *, whole: bool) -> dict[str, Any]:
    message, text = one.message, mask(one.message.text)
    return {
        "id": one.id,
        "at": timestamp(one.at),
        "bot": message.chat.bot,
        "chat": f"{message.chat.channel}:{message.chat.id}",
        "kind": message.kind,
        "run": message.run,
        "reason": one.reason,
        "text": text if whole or len(text) <= 60 else f"{text[:59]}…",
    }
