"""What the commands share: their options, the event loop and the shape of a listing."""

import asyncio
import json
import re
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from botyard.bots.project import Project
from botyard.cli.logs import set_up_logs
from botyard.cli.service import load_project
from botyard.store.opening import open_store
from botyard.store.store import Store

T = TypeVar("T")

_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

HERE = Path()
ProjectOption = Annotated[
    Path, typer.Option("--project", envvar="BOTYARD_PROJECT", help="The project's folder.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]


def run_async(work: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)


def with_store(folder: Path, work: Callable[[Project, Store], Awaitable[T]]) -> T:
    """Runs a command that ends, on the project's store: the running one, or one started for it."""
    project = load_project(folder)
    set_up_logs(project, "WARNING")

    async def opened() -> T:
        async with open_store(project.home, project.redis_url) as store:
            return await work(project, store)

    return run_async(opened())


def list_unless_told(context: typer.Context, listing: Callable[..., None], **options: Any) -> None:
    """A group without a subcommand lists. Options that stand before a subcommand hold for it."""
    if context.invoked_subcommand is None:
        listing(**options)
    else:
        context.default_map = {context.invoked_subcommand: options}


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def printable(text: str) -> str:
    """Other people's text, with nothing left in it that a terminal would act on."""
    return _ACTIVE.sub(lambda found: repr(found[0])[1:-1], text.replace("\r\n", "\n"))


def print_listing(
    rows: Iterable[Mapping[str, Any]], as_json: bool, *, columns: Sequence[str] = (), empty: str
) -> None:
    """JSON Lines with every field, or a table of `columns`, by default all of them."""
    if as_json:
        for row in rows:
            print(json.dumps(row, ensure_ascii=False))
        return
    listed = list(rows)
    if not listed:
        print(empty)
        return
    names = list(columns or listed[0])
    table = [[name.upper() for name in names], *([_cell(r[n]) for n in names] for r in listed)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        print("  ".join(map(str.ljust, cells, widths)).rstrip())


def _cell(value: object) -> str:
    if value is None or value == "":
        return "-"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return printable(" ".join(text.split()))
