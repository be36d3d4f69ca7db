"""`botyard erase`: removes what the bots hold about one person."""

import re
from typing import Annotated

import typer

from botyard.bots.project import Project
from botyard.cli.common import HERE, ProjectOption, with_store
from botyard.store.erasure import Erasures
from botyard.store.store import Store
from botyard.worker.erasure import erase_person


def erase(
    person: Annotated[str, typer.Argument(help='Whose data, such as "telegram:1001".')],
    bot: Annotated[str | None, typer.Option(help="Only this bot's. Default: every bot's.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    folder: ProjectOption = HERE,
) -> None:
    """Erase a person's messages, memory, files and reminders. Audit lines lose their content."""
    if not re.fullmatch(r"[a-z][\w-]*:\S+", person):
        raise typer.BadParameter('name the channel too, like "telegram:1001"', param_hint="PERSON")
    if not yes:
        typer.confirm(f"Erase {person} from {bot or 'every bot'}, for good?", abort=True)

    async def work(project: Project, store: Store) -> None:
        for one in [project.bot(bot)] if bot else list(project.bots.values()):
            counts = await erase_person(project, store, one, person)
            found = ", ".join(f"{n} {kind}{'s' * (n != 1)}" for kind, n in sorted(counts.items()))
            print(f"{one.name}: {f'erased {found}' if found else 'nothing was held'}")
        if not await Erasures(store.connection).purge_log():
            print("The store's files keep the erased bytes until the server next rewrites them.")

    with_store(folder, work)
