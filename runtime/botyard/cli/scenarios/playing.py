"""Plays one scenario through a real queue and worker, on a store that is thrown away after it."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from botyard.bots.bot import Bot
from botyard.chat import Chat, Person, derive_id
from botyard.cli.scenarios.checking import Outcome, differences
from botyard.cli.scenarios.scenario import Run, Scenario
from botyard.cli.scenarios.stage import Models, Script, Stage
from botyard.cli.service import load_project
from botyard.errors import did_you_mean
from botyard.gateway.buttons import press
from botyard.gateway.intake import Refused, take
from botyard.inputs import FixedCall, Message, Task
from botyard.store.members import EVERY_BOT
from botyard.store.opening import open_store
from botyard.store.store import Store
from botyard.tools.catalog import Catalog
from botyard.tools.policy import matches
from botyard.worker.worker import Worker


@dataclass(frozen=True, slots=True)
class Failure:
    run: int | None
    """Counted from 1. None when the scenario could not begin."""
    problems: list[str]
    happened: list[str] = field(default_factory=list)


async def play(root: Path, name: str, scenario: Scenario, live: Models | None) -> Failure | None:
    """Stops at the first run that differs. No gateway runs, so nothing is sent or scheduled."""
    async with AsyncExitStack() as stack:
        home = stack.enter_context(TemporaryDirectory(prefix="botyard-test-"))
        project = load_project(root, {**os.environ, "BOTYARD_HOME": home})
        store = await stack.enter_async_context(open_store(Path(home), None))
        script, bystander = Script(), Script(otherwise="(scripted)")
        models: Models = live or (lambda bot: [script if bot.name == name else bystander])
        stage = Stage(project, store, scenario, models, live or (lambda _: [bystander]))
        stack.push_async_callback(stage.close)
        catalog = (await stage.kit(name)).catalog
        if problems := list(_unknown_tools(scenario, catalog)):
            return Failure(None, problems)

        worker = Worker(stage, store, concurrency=100)
        working = asyncio.create_task(worker.run())
        stack.push_async_callback(asyncio.wait, [working])
        stack.callback(worker.stop)
        player = _Player(catalog.bot, store, scenario, working)
        for number, run in enumerate(scenario.run, 1):
            script.load(run.model or ())
            try:
                outcome, problems = await player.play(number, run)
            except Refused as refusal:
                return Failure(number, [f"the message was refused: {refusal}"])
            problems += (
                f"{tool} was not run: add a [[stub]] that fits its call, or list it in `real`"
                for tool in dict.fromkeys(stage.withheld)
            )
            if problems := [*problems, *differences(run.expect, outcome)]:
                down = [f"server {server} is down: {why}" for server, why in catalog.down.items()]
                return Failure(number, problems, [*down, *outcome.lines()])
    return None


class _Player:
    def __init__(self, bot: Bot, store: Store, scenario: Scenario, working: asyncio.Task[None]):
        self._bot, self._store, self._scenario, self._working = bot, store, scenario, working
        self._chat = Chat(bot.name, scenario.channel, "scenario", scenario.shared, scenario.desk)
        self._seen: dict[str, int] = {}

    async def play(self, number: int, run: Run) -> tuple[Outcome, list[str]]:
        """What came of a run, and what went wrong with its decisions."""
        store, id = self._store, derive_id("scenario", number)
        untrusted = "a stranger's words" if run.untrusted else ""
        if run.job:
            job = cast(Any, self._bot.channels["cron"]).by_name[run.job]
            chat, person = Chat(self._bot.name, "cron", id, desk=run.job), Person(f"cron:{run.job}")
            task = _task(job)
            message = Message(
                id, person, job.prompt, untrusted=untrusted, attended=False, task=task
            )
        else:
            chat, person = self._chat, await self._person(run.role or self._scenario.role)
            message = Message(id, person, run.say, untrusted=untrusted)
        intake = await take(self._bot, store, chat, message)
        if intake.outcome != "accepted":
            raise Refused("it is past messages_per_minute")
        await self._until_idle()
        problems = await self._decide(run)
        first = self._seen.get(intake.session, 0) + 1
        facts = [numbered async for numbered in store.journal.read(intake.session, first)]
        self._seen[intake.session] = facts[-1][0]
        return Outcome.of([fact for _, fact in facts]), problems

    async def _decide(self, run: Run) -> list[str]:
        for decide in run.decide:
            pending = await self._store.approvals.pending()
            asked = next((one for one in pending if matches(one.tool, (decide.tool,))), None)
            if asked is None:
                return [f"expected a request to approve {decide.tool}"]
            person, button = await self._person(decide.role), f"{decide.answer}:{asked.id}"
            answer = await press(self._bot, self._store, self._chat, person, button)
            if not answer.settled:
                return [f"{decide.role} could not {decide.answer} {asked.tool}: {answer.text}"]
            await self._until_idle()
        return []

    async def _person(self, role: str) -> Person:
        person = Person(f"scenario:{role}", role)
        await self._store.apply([self._store.members.adding(EVERY_BOT, person.id, role)])
        return person

    async def _until_idle(self) -> None:
        """Idle twice in a row: work may pass from one session to another while they are read."""
        idle = 0
        while idle < 2:
            if self._working.done():
                self._working.result()
            busy = [session async for session in self._store.sessions.latest() if session.busy]
            idle = 0 if busy else idle + 1
            await asyncio.sleep(0.01)


def _task(job: Any) -> Task:
    """From a [[cron]] table, whose class belongs to its channel."""
    calls = tuple(FixedCall(call.tool, call.args) for call in job.calls)
    gate = FixedCall(job.gate.tool, job.gate.args) if job.gate else None
    return Task(calls, job.kind, job.output_schema, gate)


def _unknown_tools(scenario: Scenario, catalog: Catalog) -> Iterator[str]:
    """A slip in one of these names would go unnoticed, or make a check that cannot fail."""
    named = [("real", pattern) for pattern in scenario.real]
    named += [("never", pattern) for run in scenario.run for pattern in run.expect.never]
    unknown = [("stub", stub.tool) for stub in scenario.stub if stub.tool not in catalog.tools]
    unknown += [(k, p) for k, p in named if not any(matches(t, (p,)) for t in catalog.tools)]
    for key, name in dict.fromkeys(unknown):
        if down := catalog.down.get(server := name.partition("__")[0]):
            yield f'{key}: "{name}" is unknown, as the server {server} is down: {down}'
        else:
            yield f'{key}: no tool is named "{name}"{did_you_mean(name, catalog.tools)}'
