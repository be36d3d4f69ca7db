"""The console with its web chat, and the API. Both show replies by following the journal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from botyard.bots.channel_settings import ChannelSettings, Exposure
from botyard.chat import Person
from botyard.gateway.channel import Plugin

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

    from botyard.bots.project import Project
    from botyard.store.store import Store


class WebSettings(ChannelSettings):
    implied: ClassVar[bool] = True
    watched: ClassVar[bool] = True
    has_outbox: ClassVar[bool] = False

    def role_of(self, person: Person) -> str:
        return "admin"


class ApiSettings(ChannelSettings):
    implied: ClassVar[bool] = True
    has_outbox: ClassVar[bool] = False

    exposure: Exposure = "auto"

    def role_of(self, person: Person) -> None:
        """A key's role is stored with it, and ends with it."""

    def verify(self, bot: object) -> None:
        if self.allow or self.admins:
            key = "allow" if self.allow else "admins"
            raise ValueError(f"{key}: a key has its own role; see `botyard keys create --help`")


def _console(project: "Project", store: "Store") -> Sequence["BaseRoute"]:
    from botyard_channels.web.console.app import Console

    return Console(project, store).routes()


def _api(project: "Project", store: "Store") -> Sequence["BaseRoute"]:
    from botyard_channels.web.api.app import Api

    return Api(project, store).routes()


async def _announce(project: "Project", store: "Store", url: str) -> str:
    from botyard.store.keys import Logins

    logins, url = Logins(store.connection), project.env.get("BOTYARD_URL") or url
    await logins.keep_url(url)
    return f"Console: {await logins.link(url)}"


plugin = Plugin(settings=WebSettings, routes=_console, announce=_announce)
api_plugin = Plugin(settings=ApiSettings, routes=_api)
