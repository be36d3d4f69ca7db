"""Everything that one step depends on, looked up afresh so that any change reaches it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from botyard.agent.log import Log
from botyard.agent.state import Run
from botyard.bots.bot import Bot
from botyard.bots.settings import Limits
from botyard.chat import Person
from botyard.inputs import Lineage
from botyard.models.protocol import Model
from botyard.tools.catalog import Catalog
from botyard.tools.hooks import Hooks
from botyard.tools.policy import has_less_authority
from botyard.tools.view import View, Viewer


@dataclass(frozen=True, slots=True)
class Kit:
    """A bot, ready to work."""

    catalog: Catalog
    models: Sequence[Model]
    """The first choice, then its fallbacks."""
    summarisers: Sequence[Model]


class Workshop(Protocol):
    """What a worker lends to the loop."""

    @property
    def home(self) -> Path: ...

    @property
    def hooks(self) -> Hooks: ...

    @property
    def bots(self) -> Mapping[str, Bot]: ...

    async def kit(self, bot: str, *, patient: bool = True) -> Kit:
        """With patience it waits, for a bounded time, for servers and models that are starting."""


@dataclass(frozen=True, slots=True)
class Scene:
    log: Log
    run: Run
    kit: Kit
    view: View
    admitted: bool
    """False once the run's person has no role. The view is then empty."""

    @property
    def bot(self) -> Bot:
        return self.view.bot

    @property
    def payer(self) -> Bot:
        """The bot where the work began. Its limits hold for what it delegates."""
        return (*self.view.viewer.callers, self.bot)[0]

    @property
    def limits(self) -> Limits:
        return self.bot.limits_for(self.run.start.person)

    @property
    def seconds_left(self) -> float:
        return self.limits.seconds - self.run.active_seconds

    @property
    def untrusted(self) -> str:
        """Why the context may hold words that this run should not act on unasked."""
        standing, role = self.log.state.standing, self.view.viewer.role
        lesser = any(has_less_authority(self.payer, voice, role) for voice in standing.voices)
        return standing.untrusted or (
            "a message from someone with less authority" if lesser else ""
        )


async def role_of(log: Log, workshop: Workshop, person: Person, lineage: Lineage | None) -> str:
    """A person's role now, in the bot where the work began. Empty for a stranger."""
    bot = workshop.bots.get(
        lineage.callers[0] if lineage and lineage.callers else log.session.chat.bot
    )
    return (await log.store.members.role_of(bot, person) if bot else None) or ""


async def set_scene(log: Log, workshop: Workshop, run: Run, *, patient: bool = True) -> Scene:
    chat, person, callers = log.session.chat, run.start.person, run.lineage.callers
    kit = await workshop.kit(chat.bot, patient=patient)
    role = await role_of(log, workshop, person, run.lineage)
    if any(name not in workshop.bots for name in callers):
        role, callers = "", ()
    viewer = Viewer(
        role=role,
        profile=kit.catalog.bot.profile(chat),
        max_tools=min((model.max_tools for model in kit.models), default=0),
        grants=frozenset(tool for to, tool in log.state.standing.grants if to == person.id),
        scheduled=run.scheduled,
        callers=tuple(workshop.bots[name] for name in callers),
        within=run.lineage.within,
    )
    return Scene(log, run, kit, View.of(kit.catalog, viewer), admitted=bool(role))
