"""Jobs, reminders and webhooks. Every slot of a job ends with a recorded outcome."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from botyard.bots.bot import Bot
from botyard.gateway.channel import Channel, Check, Host, Plugin
from botyard.scheduler.settings import CronSettings, WebhookSettings

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response

    from botyard.store.store import Store
    from botyard.tools.tool import Tool


def _open(host: Host) -> Channel[Any]:
    from botyard.scheduler.channel import CronChannel

    return CronChannel(host)


def _tools(bot: Bot) -> Sequence["Tool"]:
    from botyard.scheduler import read_history, tools

    if not bot.has_desks:
        return (*tools.TOOLS, read_history.TOOL)
    from botyard.scheduler import desk_report

    return (*tools.TOOLS, read_history.TOOL, desk_report.TOOL)


async def _check(bot: Bot) -> Sequence[Check]:
    from botyard.scheduler.overview import checks

    return checks(bot)


async def _troubles(bot: Bot, store: "Store") -> Mapping[str, str]:
    from botyard.scheduler.overview import troubles

    return await troubles(bot, store)


async def _webhook(host: Host, request: "Request", name: str) -> "Response":
    from botyard.scheduler.webhook import serve

    return await serve(host, request, name)


plugin = Plugin(
    settings=CronSettings,
    open=_open,
    tools=_tools,
    check=_check,
    troubles=_troubles,
    live=("jobs",),
)
webhook_plugin = Plugin(settings=WebhookSettings, webhook=_webhook, live=("hooks",))
