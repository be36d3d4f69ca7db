"""`botyard pair`: lets strangers in by their pairing code, and shuts them out again."""

from typing import Annotated, Any

import typer

from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.chat import Person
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
from botyard.errors import BotyardError, did_you_mean
from botyard.store.pairing import Pairings
from botyard.store.store import Store

app = typer.Typer(help="Let strangers in by their pairing code.")

BotOption = Annotated[str | None, typer.Option("--bot", help="Only this bot.")]


@app.callback(invoke_without_command=True)
def _default(
    context: typer.Context,
    bot: BotOption = None,
    as_json: JsonOption = False,
    folder: ProjectOption = HERE,
) -> None:
    list_unless_told(context, list_people, bot=bot, as_json=as_json, folder=folder)


@app.command("list")
def list_people(
    bot: BotOption = None, as_json: JsonOption = False, folder: ProjectOption = HERE
) -> None:
    """List who is waiting with a code, and who has been let in."""

    async def work(project: Project, store: Store) -> list[dict[str, Any]]:
        return [row for one in _chosen(project, bot) for row in await _rows(store, one)]

    print_listing(with_store(folder, work), as_json, empty="Nobody is waiting or paired.")


@app.command()
def approve(
    code: Annotated[str, typer.Argument(help="As the bot gave it.")],
    role: Annotated[str, typer.Option(help="The role that the person gets.")] = "member",
    folder: ProjectOption = HERE,
) -> None:
    """Let in the person who was given CODE."""

    async def work(project: Project, store: Store) -> str:
        pairings = Pairings(store.connection)
        for bot in project.bots.values():
            for pairing in await pairings.open(bot.name):
                if pairing.code != code.strip().upper():
                    continue
                if role not in bot.roles:
                    hint = did_you_mean(role, bot.roles) or f"; it has {', '.join(bot.roles)}"
                    raise BotyardError(f'bot "{bot.name}" has no role "{role}"{hint}')
                await pairings.approve(pairing, role, "You are in. Send me a message to begin.")
                return f"{pairing.person.id} can now use {bot.name}, as {role}."
        raise BotyardError(
            f'the code "{printable(code)}" is unknown, used or expired; '
            "`botyard pair list` shows the open ones"
        )

    print(with_store(folder, work))


@app.command()
def revoke(
    person: Annotated[str, typer.Argument(help="Such as telegram:1001.")],
    bot: BotOption = None,
    folder: ProjectOption = HERE,
) -> None:
    """Take away the role that pairing gave to PERSON."""

    async def work(project: Project, store: Store) -> list[str]:
        lines = []
        for one in _chosen(project, bot):
            for paired in map(Person, await _paired(store, one)):
                if person in (paired.id, paired.user):
                    await store.apply([store.members.removing(one.name, paired.id)])
                    kept = await store.members.role_of(one, paired)
                    still = f" bot.toml still makes them {kept}." if kept else ""
                    lines.append(f"{paired.id} is no longer paired with {one.name}.{still}")
        return lines

    if not (lines := with_store(folder, work)):
        raise BotyardError(f'"{printable(person)}" is not paired; `botyard pair list` shows who is')
    print("\n".join(lines))


def _chosen(project: Project, bot: str | None) -> list[Bot]:
    return [project.bot(bot)] if bot else list(project.bots.values())


async def _paired(store: Store, bot: Bot) -> dict[str, str]:
    """API keys have stored roles too, and `botyard keys` looks after those."""
    listed = await store.members.listed(bot.name)
    return {person: role for person, role in listed.items() if Person(person).channel != "api"}


async def _rows(store: Store, bot: Bot) -> list[dict[str, Any]]:
    blank = dict.fromkeys(("bot", "user", "name", "state", "role", "code", "expires"))
    waiting = [
        {
            "user": pairing.person.id,
            "name": pairing.person.name,
            "state": "waiting",
            "code": pairing.code,
            "expires": timestamp(pairing.expires),
        }
        for pairing in await Pairings(store.connection).open(bot.name)
    ]
    paired = [
        {"user": person, "state": "paired", "role": role}
        for person, role in sorted((await _paired(store, bot)).items())
    ]
    return [{**blank, "bot": bot.name, **row} for row in [*waiting, *paired]]
