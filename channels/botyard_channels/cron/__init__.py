"""Schedules, reminders and webhooks. Every slot has a recorded fate."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from botyard.bots.bot import Bot
from botyard.gateway.channel import Channel, Check, Host, Plugin
from botyard_channels.cron.settings import CronSettings, WebhookSettings

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response

    from botyard.tools.tool import Tool


def _open(host: Host) -> Channel[Any]:
    from botyard_channels.cron.channel import CronChannel

    return CronChannel(host)


def _tools(bot: Bot) -> Sequence["Tool"]:
    from botyard_channels.cron.tools import TOOLS

    return TOOLS


async def _check(bot: Bot) -> Sequence[Check]:
    from botyard_channels.cron.overview import checks

    return checks(bot)


async def _webhook(host: Host, request: "Request", name: str) -> "Response":
    from botyard_channels.cron.webhook import serve

    return await serve(host, request, name)


plugin = Plugin(settings=CronSettings, open=_open, tools=_tools, check=_check, live=("jobs",))
webhook_plugin = Plugin(settings=WebhookSettings, webhook=_webhook, live=("hooks",))
